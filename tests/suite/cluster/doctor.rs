//! `retryd doctor` against each breakage that the lab can make, and who may call the webhook.

use base64::Engine;

use super::rig::Rig;
use crate::support::certificates::Certificates;
use crate::support::*;

const REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/retryd.retryd";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/retryd.retryd";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/retryd/deployments/retryd";
const CERTIFICATE: &str = "namespaces/retryd/secrets/retryd-webhook";

fn encoded(file: &File) -> String {
    base64::prelude::BASE64_STANDARD.encode(std::fs::read(&file.path).unwrap())
}

/// Each finding in a line. No replica is ever ready without a kubelet, so that is left out.
fn findings(rig: &Rig, state: &str) -> String {
    let output = run_with(retryd().args(["doctor", "-o", "json"]).env("KUBECONFIG", rig.lab.kubeconfig()), "");
    assert_eq!((output.status.code(), output.stderr.text()), (Some(1), String::new()));
    assert!(!output.stdout.text().contains(&rig.path_for_pods()[1..20]), "it prints the secret");
    let all: Value = serde_json::from_slice(&output.stdout).unwrap();
    let all = all["findings"].as_array().unwrap().iter();
    let chosen = all.filter(|finding| finding["state"] == state && finding["check"] != "replicas");
    chosen
        .map(|finding| format!("{}: {} / {}\n", finding["check"].text(), finding["text"].text(), finding["fix"].text()))
        .collect()
}

#[track_caller]
fn finds(rig: &Rig, parts: &[&str]) {
    eventually(&format!("it finds {parts:?}"), || {
        let wrong = findings(rig, "WRONG");
        println!("{wrong}");
        (parts.iter().all(|part| wrong.contains(part)) && parts.is_empty() == wrong.is_empty()).then_some(())
    });
}

/// Makes the change, and takes it back once it is found.
#[track_caller]
fn finds_after(rig: &Rig, path: &str, change: impl FnOnce(&mut Value), parts: &[&str]) {
    let sound = with(rig.lab.get(path), json!({"metadata": {"resourceVersion": null}}));
    let mut broken = sound.clone();
    change(&mut broken);
    let put = |object: &Value| {
        let version = rig.lab.get(path)["metadata"]["resourceVersion"].take();
        rig.lab.send("PUT", path, &with(object.clone(), json!({"metadata": {"resourceVersion": version}}))).is_ok()
    };
    until("it is broken", || put(&broken));
    finds(rig, parts);
    until("it is mended", || put(&sound));
}

fn checks_argo(rig: &Rig) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    rig.lab.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "workflows.argoproj.io"},
        "spec": {"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": "Workflow", "plural": "workflows"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]},
    }));
    finds(rig, &["There is no ConfigMap argo/workflow-controller-configmap"]);
    let kubectl = |line: &str| printed(&mut rig.lab.kubectl(line), "");
    kubectl("create namespace argo");
    kubectl("-n argo create configmap workflow-controller-configmap");
    kubectl("-n argo create deployment argo --image=workflow-controller --replicas=0");
    finds(rig, &["set TRANSIENT_ERROR_PATTERN=", "set ARGO_POD_STATUS_CAPTURE_FINALIZER=true"]);
    kubectl(
        r"-n argo set env deployment/argo TRANSIENT_ERROR_PATTERN=x|^\[retryd:retry\] ARGO_POD_STATUS_CAPTURE_FINALIZER=true",
    );
    finds(rig, &[]);
    assert_contains!(findings(rig, "OK"), "reaches /mutate/workflow");
}

/// The HTTP status that a caller gets; 0 if TLS refuses it.
fn status_at(rig: &Rig, server: &Server, path: &str, client: Option<&Certificates>) -> String {
    let mut curl = Command::new("curl");
    curl.args(["-so", "/dev/null", "-w", "%{http_code}", "-d", "{}", "--cacert", &rig.certificates.authority.path]);
    curl.args(client.iter().flat_map(|client| ["--cert", &client.certificate.path, "--key", &client.key.path]));
    run_with(curl.arg(format!("https://127.0.0.1:{}{path}", server.webhook_port())), "").stdout.text()
}

fn lets_in_only_the_api_server(rig: &Rig, server: &Server) {
    let path = rig.path_for_pods();
    let statuses =
        [path.as_str(), "/mutate", "/0123456789abcdef/mutate"].map(|path| status_at(rig, server, path, None));
    assert_eq!(statuses, ["200", "404", "404"]);
    let api_server = Certificates::new();
    let strict = rig.start(&["--webhook-client-ca", &api_server.authority.path]);
    let statuses =
        [Some(&api_server), Some(&rig.certificates), None].map(|client| status_at(rig, &strict, &path, client));
    assert_eq!(statuses, ["200", "000", "000"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn each_breakage_is_found_with_its_fix() {
    let rig = Rig::up(&["webhook.stampVerdicts=true", "webhook.networkPolicyFrom[0].ipBlock.cidr=10.0.0.0/28"]);
    finds(&rig, &["does not reach /mutate ", "port 10250"]);
    assert_contains!(findings(&rig, "OK"), "certificate: It is for the registered name");

    let server = rig.serve(&["--stamp-verdicts"]);
    rig.register(&server, &rig.certificates);
    rig.lab.send("PATCH", CERTIFICATE, &json!({"data": {"tls.crt": encoded(&rig.certificates.certificate)}})).unwrap();
    let pod = rig.lab.create(&template(json!({"nodeName": "h1"})));
    finds(&rig, &[]);
    let sound = findings(&rig, "OK");
    ["reaches /mutate ", "/mutate/status", "/mutate/deletion", "reaches /mutate/job", "In OBSERVE mode"]
        .into_iter()
        .for_each(|part| assert_contains!(sound, part));
    assert_contains!(findings(&rig, "UNKNOWN"), "expires within 14 days");
    lets_in_only_the_api_server(&rig, &server);

    finds_after(&rig, ROLE, |role| role["rules"][0]["verbs"] = json!(["get", "list"]), &["may not watch pods"]);
    let stranger = encoded(&Certificates::new().authority);
    let first_webhook =
        |change: Value| move |all: &mut Value| all["webhooks"][0] = with(all["webhooks"][0].take(), change);
    finds_after(
        &rig,
        REGISTRATION,
        first_webhook(json!({"clientConfig": {"caBundle": stranger}})),
        &["cannot trust", "not reach /mutate "],
    );
    let without_the_secret =
        json!({"clientConfig": {"url": format!("https://127.0.0.1:{}/mutate", server.webhook_port())}});
    finds_after(&rig, REGISTRATION, first_webhook(without_the_secret), &["lacks the secret", "not reach /mutate "]);
    finds_after(&rig, REGISTRATION, first_webhook(json!({"failurePolicy": "Fail"})), &["failurePolicy: Ignore"]);
    finds_after(
        &rig,
        REGISTRATION,
        |all| all["webhooks"].as_array_mut().unwrap().truncate(3),
        &["No webhook calls /mutate/job"],
    );
    finds_after(
        &rig,
        "namespaces/default",
        |space| space["metadata"]["labels"] = json!({}),
        &["None matches retryd/webhook=enabled"],
    );
    finds_after(
        &rig,
        "namespaces/retryd/configmaps/retryd",
        |map| map["data"]["policies.yaml"] = "polices: {}".into(),
        &["polices"],
    );
    let with_flag = |flag: &'static str| {
        move |all: &mut Value| {
            all["spec"]["template"]["spec"]["containers"][0]["args"].as_array_mut().unwrap().push(flag.into())
        }
    };
    finds_after(&rig, DEPLOYMENT, with_flag("--namespace-selector=a=b"), &["passes over default"]);
    finds_after(&rig, DEPLOYMENT, with_flag("--delete-stranded-pods"), &["may not delete pods"]);
    checks_argo(&rig);

    assert_eq!(
        rig.lab.get("namespaces/default/pods")["items"][0]["metadata"]["resourceVersion"],
        pod["metadata"]["resourceVersion"]
    );
    drop(server);
    finds(&rig, &["not reach /mutate/status", "not reach /mutate/deletion", "not reach /mutate/job"]);
}
