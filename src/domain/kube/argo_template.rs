//! All that is read of a container's environment: a few fields of the template that Argo made the pod from, which
//! nothing else in the pod tells. The rest may hold secrets, and is dropped.

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::Scalar;

const VARIABLE: &str = "ARGO_TEMPLATE";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment(pub Option<Box<ArgoTemplate>>);

object! {
    /// With the workflow's `templateDefaults` merged in, and its parameters filled in.
    pub struct ArgoTemplate {
        pub name: CompactString,
        pub container_set: ContainerSet,
        pub retry_strategy: Option<Box<RetryStrategy>>,
        pub timeout: CompactString,
    }

    pub struct ContainerSet {
        pub containers: Vec<Member>,
    }

    pub struct Member {
        pub name: String,
    }

    pub struct RetryStrategy {
        pub limit: Option<Scalar>,
        pub retry_policy: CompactString,
        pub expression: String,
        pub affinity: Option<RetryAffinity>,
        pub backoff: Option<RetryBackoff>,
    }

    pub struct RetryBackoff {
        pub max_duration: Scalar,
    }

    pub struct RetryAffinity {
        pub node_anti_affinity: Option<AntiAffinity>,
    }

    pub struct AntiAffinity {
        pub r#type: CompactString,
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let variables = Box::<RawValue>::deserialize(input)?;
        Ok(Self(variables.get().contains(VARIABLE).then(|| template_among(variables.get())).flatten()))
    }
}

fn template_among(variables: &str) -> Option<Box<ArgoTemplate>> {
    #[derive(Deserialize)]
    struct Variable<'a> {
        name: CompactString,
        #[serde(borrow)]
        value: Option<&'a RawValue>,
    }
    let variables: Vec<Variable<'_>> = serde_json::from_str(variables).ok()?;
    let value = variables.iter().find(|variable| variable.name == VARIABLE)?.value?;
    serde_json::from_str(&serde_json::from_str::<String>(value.get()).ok()?).ok()
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        json!([{"name": VARIABLE, "value": json!(self.0).to_string()}]).serialize(output)
    }
}
