use super::*;

#[tokio::test(start_paused = true)]
async fn a_retry_that_outruns_the_watch_is_still_steered() {
    let rig = Rig::up().await;
    rig.api.put_unseen("pods", numbered(0, exited("a", "h1", 1)));
    assert_eq!(kept_off(&rig.admit(numbered(1, new_pod("b"))).await), json!([["h1"], []]));
}

#[tokio::test(start_paused = true)]
async fn a_first_pod_costs_no_request() {
    let rig = Rig::up().await;
    rig.api.put("pods", of_job(None, running("sibling", "h1")));
    rig.settle().await;
    let marked = [of_step("step", new_pod("a")), numbered(0, new_pod("b"))];
    for pod in marked.into_iter().chain([of_job(None, new_pod("c")), of_job(Some(0), new_pod("d"))]) {
        assert_eq!(rig.admit(pod.clone()).await, pod);
    }
    assert_eq!(rig.api.requests("GET").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_failures_at_once_cost_no_read_and_every_replacement_is_steered() {
    let rig = Rig::up().await;
    for index in 0..1000 {
        rig.api.put("pods", of_job(Some(index), exited(&format!("first-{index}"), "h1", 1)));
    }
    rig.until(async || rig.api.requests("POST events").len() == 1000).await;
    for index in 0..1000 {
        let replacement = rig.admit(of_job(Some(index), new_pod(&format!("second-{index}")))).await;
        assert!(kept_off(&replacement).to_string().contains("h1"), "{index}");
    }
    assert_eq!(rig.api.requests("GET").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn history_shows_what_was_changed_in_a_pod() {
    let rig = Rig::up().await;
    rig.api.put("pods", numbered(0, exited("a", "h1", 1)));
    let retry = rig.admit(numbered(1, new_pod("b"))).await;
    rig.api.put("pods", merged(retry, exited("b", "h2", 0)));
    let changes = &rig.attempts("step", 2).await[1].observation.pod.changes;
    assert_eq!(changes[0].to_string(), "retryd kept the pod off h1, by kubernetes.io/hostname.");
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_read_is_admitted_under_its_uid() {
    let rig = Rig::up().await;
    for pod in [json!(7), of_step("step", json!({"spec": {"containers": 7}}))] {
        let response = rig.post("/mutate", review(&pod).to_string()).await;
        assert_eq!(json!([response["uid"], response["allowed"], response["patch"]]), json!(["review", true, null]));
    }
    assert!(rig.has_metric("retryd_admissions_total{outcome=\"unreadable\"} 2"));
}

#[tokio::test(start_paused = true)]
async fn the_next_try_shows_that_a_pod_which_exited_0_had_failed() {
    let rig = Rig::up().await;
    let of_try = |number: &str, pod| {
        let labels =
            json!({"kubernetes_executor": "True", "dag_id": "d", "run_id": "r", "task_id": "t", "try_number": number});
        merged(pod, json!({"metadata": {"namespace": "ml", "labels": labels}}))
    };
    let key = NodeKey { namespace: "ml".into(), workflow: "d/r".into(), node: "t".into(), ..NodeKey::default() };
    let causes = async || -> Vec<_> {
        rig.fixture.service.attempts(&key, 0, 9).await.unwrap().iter().map(Attempt::cause).collect()
    };
    rig.api.put("pods", of_try("1", exited("a", "h1", 0)));
    rig.until(async || causes().await == [None]).await;

    let retry = rig.admit(of_try("2", new_pod("b"))).await;
    assert_eq!((kept_off(&retry), causes().await), (json!([["h1"], []]), vec![None]));
    rig.api.put("pods", merged(retry, exited("b", "h2", 0)));
    rig.until(async || causes().await == [Some(crate::domain::Cause::AppError), None]).await;

    rig.fixture.clock.advance(Duration::from_secs(2 * 3600));
    assert_eq!(kept_off(&rig.admit(of_try("3", new_pod("cleared-by-hand"))).await), json!([[], []]));
}
