//! Seeded properties of the placement algebra, and fuzzing of the parsers that we wrote.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another run.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use retryd::internals::convert::{Allowance, objects};
use retryd::internals::domain::decide::decide;
use retryd::internals::domain::engines::{Identity, last_retry};
use retryd::internals::domain::expression::{Dialect, Expression, Variables, pattern};
use retryd::internals::domain::history::History;
use retryd::internals::domain::kube::{Event, Host, Pod, View};
use retryd::internals::domain::observe::{Evidence, Outcome, diagnose};
use retryd::internals::domain::place::rewrite;
use retryd::internals::domain::place::{Contents, Context, Inventory, explain};
use retryd::internals::domain::policy::{Catalog, Policy};
use retryd::internals::domain::report::AttemptReport;
use retryd::internals::domain::throttle::Bucket;
use retryd::internals::domain::time::{parse_duration, show_duration};
use retryd::internals::domain::{NodeKey, PlacementMode as Mode, Quantity, Verdict, Word};
use retryd::internals::files::{Booleans, read_manifests, read_settings};
use retryd::internals::proto::{Content, Object};

use crate::support::{Duration, Text, Value, host, json, requiring, template, with};

fn seeded() -> Config {
    let from_environment = Config::default();
    let rng_seed =
        if from_environment.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { from_environment.rng_seed };
    Config { rng_seed, failure_persistence: None, ..from_environment }
}

const KEYS: &[&str] = &["a", "b", "kubernetes.io/hostname"];
const VALUES: &[&str] = &["", "1", "02", "3", "x", "9223372036854775807"];

fn requirement() -> impl Strategy<Value = Value> {
    (select(KEYS), select(&["In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]), vec(select(VALUES), 1..4))
        .prop_map(|(key, operator, mut values)| {
            values.truncate(
                [("Exists", 0), ("DoesNotExist", 0), ("Gt", 1), ("Lt", 1)]
                    .iter()
                    .find(|(name, _)| *name == operator)
                    .map_or(3, |(_, most)| *most),
            );
            json!({"key": key, "operator": operator, "values": values})
        })
}

fn pods() -> impl Strategy<Value = Value> {
    let field = (select(&["In", "NotIn"]), 0..4)
        .prop_map(|(operator, n)| json!({"key": "metadata.name", "operator": operator, "values": [format!("h{n}")]}));
    let term = (vec(requirement(), 0..4), proptest::option::weighted(0.2, field))
        .prop_map(|(labels, name)| json!({"matchExpressions": labels, "matchFields": name.as_slice()}));
    (vec(term, 0..3), 0..40, any::<bool>()).prop_map(|(terms, memory, tolerates)| {
        let spec = json!({"containers": [{"name": "main", "resources": {"requests": {"memory": memory}}}], "tolerations": if tolerates { json!([{"key": "t"}]) } else { json!([]) }});
        template(if terms.is_empty() { spec } else { with(spec, requiring(&terms)) })
    })
}

/// Enough hosts for the index to use both its sparse and its dense sets.
fn clusters() -> impl Strategy<Value = Vec<Value>> {
    let size = prop_oneof![1..6usize, 1..150usize];
    size.prop_flat_map(|size| vec((btree_map(select(KEYS), select(VALUES), 0..4), 1..80u32, 0..8), size)).prop_map(|hosts| {
        let made = |(n, (labels, memory, trouble))| {
            let spec = json!({"unschedulable": trouble == 0, "taints": if trouble == 1 { json!([{"key": "t", "effect": "NoSchedule"}]) } else { json!([]) }});
            with(host(&format!("h{n}"), json!(labels)), json!({"spec": spec, "status": {"allocatable": {"memory": memory}}}))
        };
        hosts.into_iter().enumerate().map(made).collect()
    })
}

/// The scheduler's rules, one host and one requirement at a time, sharing no code with retryd.
fn plainly_feasible(pod: &Value, hosts: &[Value]) -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let holds = |requirement: &Value, value: &Value| {
        let numbers = value
            .as_str()
            .and_then(|text| text.parse::<i64>().ok())
            .zip(requirement["values"][0].as_str().and_then(|text| text.parse::<i64>().ok()));
        match requirement["operator"].as_str().unwrap() {
            "In" => list(&requirement["values"]).contains(value),
            "NotIn" => !list(&requirement["values"]).contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            operator => numbers.is_some_and(|(have, bound)| if operator == "Gt" { have > bound } else { have < bound }),
        }
    };
    let (spec, terms) =
        (&pod["spec"], list(&pod["spec"]["affinity"]["nodeAffinity"][crate::support::REQUIRED]["nodeSelectorTerms"]));
    let fits = |host: &&Value| {
        let matches = |term: &Value| {
            let (labels, names) = (list(&term["matchExpressions"]), list(&term["matchFields"]));
            labels.len() + names.len() > 0
                && labels.iter().all(|r| holds(r, &host["metadata"]["labels"][r["key"].text()]))
                && names.iter().all(|r| holds(r, &host["metadata"]["name"]))
        };
        (terms.is_empty() || terms.iter().any(matches))
            && host["spec"]["unschedulable"] == false
            && list(&host["spec"]["taints"]).len() <= list(&spec["tolerations"]).len()
            && spec["containers"][0]["resources"]["requests"]["memory"].as_u64()
                <= host["status"]["allocatable"]["memory"].as_u64()
    };
    hosts.iter().filter(fits).map(|host| host["metadata"]["name"].text()).collect()
}

fn indexed(hosts: &[Value]) -> Inventory {
    Inventory::new(Contents {
        hosts: hosts.iter().map(|host| Host::from_json(host).unwrap().admitted().unwrap()).collect(),
        ..Contents::default()
    })
    .unwrap()
}

/// Text made of a language's own pieces, which gets further into a parser than random characters do.
fn soup(pieces: &'static str) -> impl Strategy<Value = String> {
    vec(prop_oneof![9 => select(pieces.split('¦').collect::<Vec<_>>()).prop_map(String::from), 1 => any::<char>().prop_map(String::from)], 0..14).prop_map(|parts| parts.concat())
}

/// One of the recorded failures, with some of its values swapped for awkward ones.
fn mangled_cases() -> impl Strategy<Value = Value> {
    static CASES: std::sync::LazyLock<Vec<Value>> = std::sync::LazyLock::new(|| {
        include_str!("../cases/failures.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    });
    let awkward = [
        json!(null),
        json!([]),
        json!({}),
        json!(-1),
        json!(i32::MAX),
        json!("é\0(("),
        json!("9999-12-30T22:00:00Z"),
        json!("0001-01-01T00:00:00Z"),
    ];
    (0..CASES.len(), vec((vec(any::<usize>(), 1..7), select(awkward.to_vec())), 0..4)).prop_map(|(case, swaps)| {
        let mut pod = CASES[case]["pod"].clone();
        for (path, value) in swaps {
            *path.into_iter().fold(&mut pod, |json, turn| match json {
                Value::Object(_) | Value::Array(_) if json.to_string().len() > 2 => match json {
                    Value::Object(fields) => {
                        let count = fields.len();
                        fields.values_mut().nth(turn % count).unwrap()
                    }
                    items => {
                        let count = items.as_array().unwrap().len();
                        &mut items[turn % count]
                    }
                },
                leaf => leaf,
            }) = value;
        }
        pod
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_algebra_and_the_index_agree_with_a_plain_matcher(pod in pods(), hosts in clusters()) {
        let (view, inventory, wanted) = (Pod::from_json(&pod).unwrap(), indexed(&hosts), plainly_feasible(&pod, &hosts));
        prop_assert_eq!(&inventory.feasible_names(&view), &wanted);
        prop_assert_eq!(explain(&view, &inventory).hosts.into_iter().filter(|host| host.fits).map(|host| host.name).collect::<Vec<_>>(), wanted);
    }

    #[test]
    fn no_first_report_gives_up_on_a_message_that_no_signature_knows(
        message in soup("failed ¦to ¦create ¦exec: ¦\"fit\"¦: ¦not found¦invalid ¦denied ¦permission ¦no such ¦file ¦image ¦Pod ¦mount ¦secret ¦xyzzy ¦403 "),
        reason in select(&["", "Error", "StartError", "CreateContainerError", "CreateContainerConfigError", "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "ErrImageNeverPull", "FailedMount", "FailedCreatePodSandBox", "Evicted", "Invalid", "Forbidden", "BadRequest", "ProviderFailed", "ApplicationRejected", "SysctlForbidden"]),
        place in 0..5,
    ) {
        let said = json!({"reason": reason, "message": message});
        let main = |state: Value| json!([{"name": "main", "state": state}]);
        let status = match place {
            0 => with(json!({"phase": "Failed"}), said.clone()),
            1 => json!({"phase": "Pending", "containerStatuses": main(json!({"waiting": said}))}),
            2 => json!({"phase": "Failed", "containerStatuses": main(json!({"terminated": with(said.clone(), json!({"exitCode": 128}))}))}),
            _ => json!({"phase": "Pending"}),
        };
        let pod = with(template(json!({"nodeName": "h1"})), json!({"metadata": {"creationTimestamp": "2026-05-07T10:00:00Z"}, "status": status}));
        let mut evidence = Evidence::of_pod(Pod::from_json(&pod).unwrap(), "2026-05-07T11:00:00Z".parse().unwrap());
        match place {
            3 => evidence.events.push(Event::from_json(&said).unwrap()),
            4 => evidence = Evidence { outcome: Outcome { reason: reason.into(), message, ..Outcome::default() }, ..Evidence::default() },
            _ => {}
        }
        let now = evidence.now;
        let attempt = decide(&AttemptReport { evidence, ..AttemptReport::default() }.observe(now), &History::default(), Bucket::default()).attempt;
        let is_proved = attempt.observation.finding.as_ref().is_some_and(|finding| finding.is_proof && !finding.unrecognised);
        prop_assert!(attempt.answer.verdict != Verdict::GiveUp || is_proved, "{}", attempt.answer.explanation);
    }

    #[test]
    fn a_rewrite_never_widens_never_strands_and_can_be_taken_back(pod in pods(), hosts in clusters(), tried in vec(0..6, 0..6), mode in select(Mode::ALL)) {
        let (inventory, history, mut policy) = (indexed(&hosts), History::default(), Policy::default());
        policy.placement.mode = mode;
        let tried: Vec<_> = tried.iter().map(|n| format!("h{n}")).collect();
        let context = Context { tried_hosts: &tried, inventory: Some(&inventory), ..Context::new(&policy, &history) };
        let rewritten = |pod: &Value, context| rewrite(Some(pod), &NodeKey::default(), context).unwrap().pod;
        let patched = rewritten(&pod, context);
        let (before, after) = (plainly_feasible(&pod, &hosts), plainly_feasible(&patched, &hosts));
        let untried: Vec<_> = before.iter().filter(|host| !tried.contains(host)).cloned().collect();
        match mode {
            Mode::Adaptive if untried.is_empty() => prop_assert_eq!(after.len(), before.len().min(1)),
            Mode::Adaptive | Mode::Required => prop_assert_eq!(&after, &untried),
            Mode::Preferred | Mode::Off => prop_assert_eq!(&after, &before),
        }
        prop_assert!(after.iter().all(|host| before.contains(host)));
        prop_assert_eq!(&rewritten(&patched, context), &patched);
        prop_assert_eq!(Pod::from_json(&rewritten(&patched, Context { tried_hosts: &[], ..context })), Pod::from_json(&pod));
    }

    #[test]
    fn a_quantity_reads_the_same_in_every_spelling(n in 0..1u64 << 40, junk in soup("1¦999999999999999999999¦.¦e¦E¦-¦+¦Ki¦Ei¦m¦n")) {
        for spelling in [format!("{n}k"), format!("{n}e3"), format!("+{n}000.0"), format!("{n}000000m"), format!("{}.{:03}M", n / 1000, n % 1000), Quantity::from_units(n * 1000).to_string()] {
            prop_assert_eq!(Quantity::parse(&spelling), Some(Quantity::from_units(n * 1000)));
        }
        prop_assert_eq!(Quantity::parse(&format!("{n}.5Ki")).map(Quantity::units), Some(n * 1024 + 512));
        prop_assert!(Quantity::parse(&junk).is_none_or(|amount| amount.units() <= i64::MAX as u64));
    }

    #[test]
    fn a_duration_reads_back_as_it_is_shown(hours in 0..24u64, minutes in 0..60u64, junk in soup("1¦99999999999999999999¦.¦ ¦-¦h¦ms¦µs¦d¦e")) {
        let duration = Duration::from_secs(hours * 3600 + minutes * 60);
        prop_assert_eq!(parse_duration(&show_duration(duration)), Some(duration));
        prop_assert!(parse_duration(&junk).is_none_or(|parsed| parsed.as_nanos() <= i64::MAX as u128));
    }

    #[test]
    fn no_expression_panics_and_one_that_holds_fails_when_negated(source in soup("message¦lastRetry.exitCode¦retries¦ not ¦ in ¦ matches ¦ contains ¦sprig.regexMatch(¦asInt(¦(¦)¦[¦]¦,¦'é'¦'¦`¦\\¦1¦..¦<¦==¦!¦-¦?¦:¦&&¦.¦//")) {
        let evidence = Evidence::default();
        let variables = Variables::of(&last_retry(&evidence, &diagnose(&evidence)), &evidence, &diagnose(&evidence), 0);
        let outcome = |source: &str| {
            let expression = Expression::compile(source, Dialect::Rule).ok()?;
            // A panic inside the expression crate is caught, and reported so.
            Some(expression.holds(&variables)).filter(|outcome| outcome.is_ok() || outcome.as_ref().is_err_and(|problem| problem == "it cannot be evaluated"))
        };
        prop_assert!(!matches!(outcome(&source), Some(Err(_))));
        if let Some(Ok(holds)) = outcome(&source).filter(|_| !source.contains("//")) {
            prop_assert_eq!(outcome(&format!("!({source})")), Some(Ok(!holds)));
        }
    }

    #[test]
    fn quoted_text_matches_itself_and_any_pattern_is_read_or_refused(source in soup(r"\w¦\D¦\Q¦\p{¦\¦[¦]¦[:¦:]¦^¦-¦{¦}¦2¦,¦&&¦é¦(¦)")) {
        prop_assert!(pattern(&source).err().is_none_or(|refusal| refusal.at("field").problem.contains("pattern")));
        let quoted = format!(r"^\Q{source}\E$");
        prop_assert!(source.contains(r"\E") || pattern(&quoted).unwrap().regex.is_match(&source));
    }

    #[test]
    fn a_broken_file_is_refused_with_its_name(text in soup("policies:¦items:¦rules:¦ a:¦\n¦\n  ¦- ¦{¦}¦[¦]¦\"¦&x ¦*x¦---¦1e999¦~¦\0")) {
        prop_assert!(read_settings("name".as_ref(), text.as_bytes(), Catalog::read).err().is_none_or(|error| error.to_string().starts_with("name:")));
        prop_assert!(read_manifests::<Value>(text.as_bytes(), Booleans::AsKubectl).map_or(true, |read| read.objects.iter().all(Value::is_object)));
    }

    #[test]
    fn any_bytes_as_a_struct_are_read_or_refused_by_field(bytes in vec(prop_oneof![select(&[0x0a, 0x12, 0x1a, 0x2a, 0x32, 0, 1, 2, 4]), any::<u8>()], 0..24)) {
        let object = Object { content: Some(Content::Struct(bytes.into())) };
        prop_assert!(objects::one::<Pod>("pod", Some(&object), &Allowance::new(usize::MAX)).err().is_none_or(|invalid| invalid.field.starts_with("pod")));
    }

    #[test]
    fn any_pod_that_can_be_read_gets_an_explained_answer(json in mangled_cases()) {
        let Ok(pod) = Pod::from_json(&json) else { return Ok(()) };
        prop_assert!(Identity::of(&pod).is_none_or(|identity| !identity.node.is_empty()));
        let now = jiff::Timestamp::UNIX_EPOCH + Duration::from_secs(1 << 31);
        let report = AttemptReport { evidence: Evidence::of_pod(pod, now), ..AttemptReport::default() };
        let answer = &decide(&report.observe(now), &History::default(), Bucket::default()).attempt.answer;
        prop_assert!(answer.explanation.ends_with('.') && !answer.explanation.contains(char::is_control));
    }
}
