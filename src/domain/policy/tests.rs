use serde_json::{Value, json};

use super::*;
use crate::domain::kube::Meta;

fn for_pod(file: &Value, namespace: &str, annotations: Value) -> Arc<Policy> {
    let catalog = Catalog::read(&Field::root(file)).unwrap();
    let pod: Meta = serde_json::from_value(json!({"annotations": annotations})).unwrap();
    catalog.tailor(catalog.base_for(namespace, &pod, &TeamPolicies::NONE), namespace, &pod)
}

#[test]
fn a_workload_sets_its_own_limit_within_its_namespaces_ceiling() {
    let file =
        |retries| json!({"ceilings": {"retries": retries, "namespaces": {"ml": {"retries": 8}, "ci": {"retries": 1}}}});
    let limit =
        |retries, namespace, text| for_pod(&file(retries), namespace, json!({"retryd/user-limit": text})).limits().user;
    assert_eq!(["ml", "ci", "web"].map(|namespace| limit(5, namespace, "20")), [Some(8), Some(1), Some(5)]);
    assert_eq!([limit(5, "ml", "0"), limit(5, "ml", "many"), limit(0, "ml", "20")], [Some(0), Some(3), Some(0)]);
}

#[test]
fn a_team_cannot_choose_another_teams_policy() {
    let file = json!({
        "select": [{"policy": "ml", "namespaces": ["ml"]}, {"policy": "lent", "namespaces": ["ml"]}],
        "policies": {"ml": {}, "listed": {"namespaces": ["ci"]}, "lent": {"namespaces": "*"}, "shared": {}},
    });
    let chosen = |namespace| {
        ["ml", "listed", "lent", "shared"]
            .map(|name| for_pod(&file, namespace, json!({"retryd/policy": name})).name.clone())
    };
    assert_eq!(chosen("ml"), ["ml", "ml", "lent", "shared"]);
    assert_eq!(chosen("ci"), ["", "listed", "lent", "shared"]);

    let catalog = Catalog::read(&Field::root(&file)).unwrap();
    let asked =
        catalog.resolve(&Policy::default(), "ci", &Field::root(&json!({"name": "ml"})), &TeamPolicies::NONE).unwrap();
    assert_eq!((asked.name.as_str(), asked.warnings.len()), ("", 1));
}

#[test]
fn a_namespace_stays_in_its_rollout_whichever_policy_a_pod_chooses() {
    let file = json!({
        "select": [{"policy": "first", "namespaces": ["ml"]}],
        "policies": {"first": {"webhook_mode": "enforce"}, "long": {}},
    });
    let mode = |namespace| for_pod(&file, namespace, json!({"retryd/policy": "long"})).webhook_mode;
    assert_eq!([mode("ml"), mode("ci")], [Some(WebhookMode::Enforce), None]);
}
