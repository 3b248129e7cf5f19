//! Which of an Argo pod's containers are the step: `main` or a container set's members, and the helper that saves their
//! outputs. The pod has the helper first, then those, then the sidecars.

use crate::domain::kube::{ContainerStatus, MESH_PROXIES, Pod};

pub(super) const HELPERS: [&str; 3] = ["init", "wait", "supervisor"];
/// With which the executor ends a member whose dependency has failed.
const SKIPPED: i32 = 64;

pub(super) fn of_step(pod: &Pod) -> Option<Vec<String>> {
    let helper = ["wait", "supervisor"].into_iter().find(|name| pod.has_container(name));
    let declared = pod.argo_template().map(|template| &template.container_set.containers).filter(|set| !set.is_empty());
    let mut members: Vec<&str> = match declared {
        Some(members) => {
            members.iter().map(|member| member.name.as_str()).filter(|name| pod.has_container(name)).collect()
        }
        None if pod.has_container("main") => up_to_main(pod, helper),
        None => not_sidecars(pod, helper?),
    };
    members.sort_by_key(|name| {
        let end = pod.status.container(name).and_then(ContainerStatus::ended);
        (end.is_some_and(|end| end.exit_code == Some(SKIPPED)), end.and_then(|end| end.finish()))
    });
    Some(members.into_iter().chain(helper).map(String::from).collect())
}

fn up_to_main<'a>(pod: &'a Pod, helper: Option<&str>) -> Vec<&'a str> {
    let before_main = pod.spec.containers.iter().map(|container| &*container.name).take_while(|name| *name != "main");
    before_main.skip_while(|name| Some(*name) != helper).skip(1).chain(["main"]).collect()
}

/// The helper ends after the last member, and Argo then kills what is left.
fn not_sidecars<'a>(pod: &'a Pod, helper: &str) -> Vec<&'a str> {
    let done = pod.status.container(helper).and_then(ContainerStatus::ended).filter(|end| end.is_clean());
    let outlived_the_helper = |name: &str| {
        let Some((done, status)) = done.zip(pod.status.container(name)) else { return false };
        let was_killed = matches!(status.exit_code(), Some(137 | 143));
        status.state.running.is_some() || (was_killed && status.ended().is_some_and(|end| end.finish() > done.finish()))
    };
    let is_a_member =
        |name: &&str| !HELPERS.contains(name) && !MESH_PROXIES.contains(name) && !outlived_the_helper(name);
    pod.container_names().filter(is_a_member).collect()
}
