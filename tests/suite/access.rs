//! Tokens, TLS, and keeping secrets.

use retryd::internals::proto::POOL;

use crate::support::certificates::Certificates;
use crate::support::*;

const TOKENS: &str = "tokens:
  - {name: engine, token: engine-0123456789abcdef, role: engine}
  - {name: viewer, token: viewer-0123456789abcdef, role: viewer}
  - {name: operator, token: operator-0123456789abcdef, role: operator}
  - {name: team, token: team-0123456789abcdef, role: operator, clusters: [prod], namespaces: [ml]}
  - {name: blank, token: blank-0123456789abcdef, role: operator, clusters: }
";

fn bearing(server: &Server, name: &str) -> Client {
    server.with_header("authorization", &format!("Bearer {name}-0123456789abcdef"))
}

/// The methods that get past the door, whatever then becomes of them, in the proto's order.
fn allowed(client: &Client, cluster: &str, namespace: &str, refusal: Code) -> String {
    let mut methods: Vec<_> = POOL.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    methods.sort_by_key(|method| method.parent_service().name() != "RetryService");
    // It is about the token itself, so it has no scope.
    methods.retain(|method| method.name() != "GetAccess");
    methods.retain(|method| {
        let request = with(
            json!({"cluster": cluster}),
            json!({"namespace": method.input().get_field_by_name("namespace").map(|_| namespace)}),
        );
        client.try_call(method.name(), request).map_or_else(|status| status.code() != refusal, |_| true)
    });
    methods.iter().map(|method| method.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_method_is_held_to_the_tokens_role_clusters_and_namespaces() {
    let tokens = File::new(TOKENS);
    let server = Server::new(&["--tokens", &tokens.path]);
    let may = |name, cluster, namespace| allowed(&bearing(&server, name), cluster, namespace, Code::PermissionDenied);
    assert!(server.is_serving(""));
    assert_eq!(
        [&*server, &bearing(&server, "stranger")].map(|client| allowed(client, "", "", Code::Unauthenticated)),
        ["", ""]
    );
    assert_eq!(may("engine", "prod", "ml"), "ShouldRetry ComputeRetryAffinity ExplainPlacement GetHistory");
    assert_eq!(
        may("viewer", "prod", "ml"),
        "ExplainPlacement GetHistory ListHosts ListOutages GetReport ListAttempts ReplayPolicies ListWorkflows ListNodes"
    );
    assert_eq!(may("operator", "prod", "ml").split(' ').count(), 18);
    assert_eq!(bearing(&server, "team").call("GetAccess", json!({}))["clusters"], json!(["prod"]));
    server.refusal("GetAccess", json!({}), Code::Unauthenticated);
    assert_eq!(
        may("team", "prod", "ml"),
        "ShouldRetry ComputeRetryAffinity ExplainPlacement GetHistory ListOutages GetReport ListAttempts ReplayPolicies \
         ResetBudget ListWorkflows ListNodes DeleteWorkflow"
    );
    assert_eq!(
        [may("team", "prod", "other"), may("team", "prod", ""), may("team", "test", "ml"), may("blank", "", "")],
        ["ExplainPlacement", "ExplainPlacement", "", ""]
    );
}

#[test]
fn the_page_has_the_same_rules_and_a_withdrawn_token_stops_working() {
    let tokens = File::new(TOKENS);
    let server = Server::new(&["--tokens", &tokens.path, "--http-listen=127.0.0.1:0"]);
    let status = |name: &str, path| {
        server.get(path, &format!("Authorization: Bearer {name}-0123456789abcdef"))[9..12].to_owned()
    };
    assert_eq!(
        [status("stranger", "/"), status("engine", "/"), status("viewer", "/"), status("team", "/")],
        ["401", "403", "200", "200"]
    );
    for path in
        ["/?cluster=test", "/?namespace=", "/?namespace=other&search=x", "/?cluster=prod&namespace=other&workflow=w"]
    {
        assert_eq!(status("team", path), "403", "{path}");
    }
    assert!(server.get("/", "Authorization: Basic OnZpZXdlci0wMTIzNDU2Nzg5YWJjZGVm").starts_with("HTTP/1.1 200"));
    tokens.replace("tokens: []");
    until("the token is refused", || status("viewer", "/") == "401");
}

#[test]
fn no_token_or_environment_reaches_a_log_an_error_or_the_store() {
    let (tokens, database, secret) = (File::new(TOKENS), Database::sqlite(), "0123456789abcdef");
    let server = Server::on(&database.url, &["--tokens", &tokens.path, "--log-level=trace"]);
    let container = json!({"name": "main", "args": [secret], "env": [{"name": "KEY", "value": secret}]});
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": container.to_string()});
    let pod = with(
        exited("h1", 137, "OOMKilled"),
        json!({"metadata": {"annotations": annotations}, "spec": {"containers": [container]}}),
    );
    let mut step = bearing(&server, "engine").step();
    let mut said = step.report(json!({"pod": pod})).to_string() + &step.place(&pod, json!({})).1.to_string();
    for broken in [
        json!(pod.to_string().trim_end_matches('}')),
        with(pod.clone(), json!({"spec": {"containers": container.to_string()}})),
    ] {
        said += &step.client.refusal("ShouldRetry", step.request(json!({"pod": broken})), Code::InvalidArgument);
    }
    said += &bearing(&server, "stranger").refusal("GetReport", json!({}), Code::Unauthenticated);
    for (n, broken) in [
        format!("tokens:\n  - {secret}: engine"),
        format!("tokens: [{secret}"),
        format!("tokens: {{{secret}: 1, {secret}: 2}}"),
    ]
    .iter()
    .enumerate()
    {
        tokens.replace(broken);
        until("the file is refused", || server.log().matches("refused a changed file").count() > n);
    }
    let stored: String = std::fs::read_dir(database.folder())
        .unwrap()
        .map(|file| std::fs::read(file.unwrap().path()).unwrap().text())
        .collect();
    assert!(stored.contains("OUT_OF_MEMORY"));
    for text in [said, server.log(), stored] {
        assert!(!text.contains(secret), "{text:.2000}");
    }
}

#[test]
#[ignore = "needs openssl: run scripts/test"]
fn mutual_tls_admits_only_its_clients_and_follows_a_rotation() {
    let (own, rotated, clients) = (Certificates::new(), Certificates::new(), Certificates::new());
    let server = Server::new(&[
        "--tls-cert",
        &own.certificate.path,
        "--tls-key",
        &own.key.path,
        "--tls-client-ca",
        &clients.authority.path,
    ]);
    let gets_in = |trusted: &Certificates, identity: Option<&Certificates>| {
        let identity = identity.map(|client| ["--tls-cert", &client.certificate.path, "--tls-key", &client.key.path]);
        run_with(
            retryd()
                .args(["hosts", "--address", &server.address, "--tls-ca", &trusted.authority.path])
                .args(identity.iter().flatten()),
            "",
        )
        .status
        .success()
    };
    assert_eq!(
        [gets_in(&own, Some(&clients)), gets_in(&own, None), gets_in(&own, Some(&rotated)), server.is_serving("")],
        [true, false, false, false]
    );
    own.rotate_to(&rotated);
    until("the new certificate is served", || gets_in(&rotated, Some(&clients)));
    assert!(!gets_in(&own, Some(&clients)));
}

#[test]
#[ignore = "needs Postgres and openssl: run scripts/test"]
fn postgres_is_verified_over_tls_and_its_password_stays_out_of_the_log() {
    let (own, stranger, database) = (
        Certificates::new(),
        Certificates::new(),
        Database::own_postgres(&["ssl_cert_file='tls.crt'", "ssl_key_file='tls.key'"]),
    );
    let script = r#"cd "$0/postgres/data" && install -m 600 -o "$(stat -c %u .)" "$1" tls.crt && install -m 600 -o "$(stat -c %u .)" "$2" tls.key &&
        echo ssl=on >>postgresql.conf && echo 'hostssl all all 127.0.0.1/32 scram-sha-256' >pg_hba.conf"#;
    database.execute("ALTER ROLE retryd PASSWORD 'hunter2-right'");
    printed(
        Command::new("sh").args(["-c", script]).arg(database.folder()).args([&own.certificate.path, &own.key.path]),
        "",
    );
    database.crash();
    database.restart();
    let url = |password: &str, trusted: &Certificates| {
        format!(
            "{}?sslmode=verify-full&sslrootcert={}",
            database.url.replace('@', &format!(":hunter2-{password}@")),
            trusted.authority.path
        )
    };
    let server = Server::on(&url("right", &own), &["--log-level=trace"]);
    assert_eq!(server.step().report(crash("h1"))["verdict"], "VERDICT_RETRY");
    let refusals = [url("wrong", &own), url("right", &stranger)]
        .map(|url| run_with(&mut server::serve(&url, &[]), "").stderr.text());
    assert_contains!(refusals[0], "password authentication failed");
    assert_contains!(refusals[1], "certificate");
    assert!(!(refusals.concat() + &server.log()).contains("hunter2"));
}

#[test]
fn a_token_learns_nothing_of_another_namespaces_claims() {
    let tokens = File::new(TOKENS);
    let server = Server::new(&["--tokens", &tokens.path]);
    bearing(&server, "operator").call("PutInventory", json!({"cluster": "prod", "inventory": hosts(&["h1"])}));
    let mounting = template(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "ledger"}}]}));
    let team = bearing(&server, "team");
    let step = json!({"namespace": "ml", "workflow": "flow", "node": "step"});
    for (method, key) in [("ComputeRetryAffinity", step), ("ExplainPlacement", json!({}))] {
        let request = |namespace: &str| {
            let pod = with(mounting.clone(), json!({"metadata": {"namespace": namespace}}));
            with(key.clone(), json!({"cluster": "prod", "pod": pod}))
        };
        team.call(method, request("ml"));
        assert_contains!(team.refusal(method, request("finance"), Code::PermissionDenied), "finance");
    }
}
