//! The settings that an engine which does not call retryd cannot obey, or obeys only with a flag.

use super::Policy;

impl Policy {
    /// Each is a setting's name, and a sentence about it.
    pub fn caveats(&self) -> Vec<(&'static str, &'static str)> {
        const WAITS: &str = "Jobs and Argo obey it only with --hold-retries, which cannot shorten their own waits. \
            Tekton and Flyte cannot obey it.";
        const STUCK: &str = "Jobs and Argo obey it only with --end-stuck-pods. Tekton cannot obey it.";
        const HANGS: &str =
            "Jobs and Argo obey it only with --end-hung-pods. Tekton, Flyte and Airflow cannot obey it.";
        let has_a_backoff = self.backoff.is_some() || self.rules.iter().any(|rule| rule.backoff.is_some());
        let all = [
            (has_a_backoff, "backoff", WAITS),
            (self.throttle.is_some(), "throttle", WAITS),
            (self.states_grace, "grace", STUCK),
            (self.remedies.end_hangs.is_some(), "remedies.end_hangs", HANGS),
            (
                self.user_limit.is_some(),
                "user_limit",
                "It can lower the own limit of a Job, an Argo step or a Tekton task, but not raise it.",
            ),
        ];
        all.into_iter().filter(|(is_set, ..)| *is_set).map(|(_, setting, caveat)| (setting, caveat)).collect()
    }
}
