//! A namespace with hosts of its own, so that no run gets in another's way.

use super::case::Hazard;
use crate::support::lab::Lab;
use crate::support::*;

pub fn prepare(lab: &Lab, namespace: &str, hazard: Hazard, has_retryd: bool) {
    let labels =
        with(json!({"hazard": format!("{hazard:?}")}), json!({"retryd/webhook": has_retryd.then_some("enabled")}));
    lab.send("POST", "namespaces", &json!({"metadata": {"name": namespace, "labels": labels}})).unwrap();
    for number in 0..if hazard == Hazard::HalfFull { 3 } else { 2 } {
        let host = format!("{namespace}-{number}");
        lab.add_host(&host, json!({"owner": namespace}));
        if number == 1 && matches!(hazard, Hazard::Full | Hazard::HalfFull) {
            let container = json!({"name": "main", "image": "x", "resources": {"requests": {"cpu": "7"}}});
            let resident = template(json!({"nodeName": host, "containers": [container]}));
            lab.create(&with(resident, json!({"metadata": {"name": host}})));
        }
    }
    let (kind, spec) = match hazard {
        Hazard::Quota => ("resourcequotas", json!({"hard": {"limits.memory": "3Gi"}})),
        Hazard::LimitRange => ("limitranges", json!({"limits": [{"type": "Container", "max": {"memory": "3Gi"}}]})),
        _ => return,
    };
    let limit = json!({"metadata": {"name": "most"}, "spec": spec});
    lab.send("POST", &format!("namespaces/{namespace}/{kind}"), &limit).unwrap();
}

/// In every namespace with [`Hazard::Refusal`].
pub fn refuse_affinities(lab: &Lab) {
    let api = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"hazard": "Refusal"}}});
    let policy =
        json!({"matchConstraints": constraints, "validations": [{"expression": "!has(object.spec.affinity)"}]});
    let binding = json!({"policyName": "plain", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        lab.apply(json!({"apiVersion": api, "kind": kind, "metadata": {"name": "plain"}, "spec": spec}));
    }
}
