//! The clusters and their troubles. Times are seconds.

const SLOTS: usize = 4;
pub const WORKLOADS: usize = 10;
/// Troubles begin once the cluster is busy.
pub const ONSET: u64 = 20 * 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scenario {
    BlackHole,
    FlakyHost,
    BrokenWorkload,
    SharedOutage,
    SilentOutage,
    SpotChurn,
    ThreeHosts,
    FullCluster,
    NoisyWorkloads,
    QuietDay,
}

impl Scenario {
    pub const ALL: [Self; 10] = [
        Self::BlackHole,
        Self::FlakyHost,
        Self::BrokenWorkload,
        Self::SharedOutage,
        Self::SilentOutage,
        Self::SpotChurn,
        Self::ThreeHosts,
        Self::FullCluster,
        Self::NoisyWorkloads,
        Self::QuietDay,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BlackHole => "black hole",
            Self::FlakyHost => "host fails half",
            Self::BrokenWorkload => "broken workload",
            Self::SharedOutage => "shared outage",
            Self::SilentOutage => "outage without messages",
            Self::SpotChurn => "spot churn",
            Self::ThreeHosts => "3 hosts",
            Self::FullCluster => "full cluster",
            Self::NoisyWorkloads => "noisy workloads",
            Self::QuietDay => "quiet day",
        }
    }

    pub fn hosts(self) -> usize {
        if self == Self::ThreeHosts { 3 } else { 50 }
    }

    /// The steps that a host can run at once. The rest of its room is taken by pods that never end.
    pub fn slots(self, host: usize) -> usize {
        if self == Self::FullCluster && host >= 2 { 0 } else { SLOTS }
    }

    /// The share of the slots that steps keep busy.
    pub fn load(self) -> f64 {
        if self == Self::FullCluster { 0.75 } else { 0.6 }
    }

    /// For how long steps arrive.
    pub fn length(self) -> u64 {
        3600 * match self {
            Self::QuietDay => 24,
            Self::ThreeHosts | Self::FullCluster | Self::NoisyWorkloads => 8,
            _ => 2,
        }
    }

    pub fn is_bad(self, host: usize) -> bool {
        host == 0 && matches!(self, Self::BlackHole | Self::FlakyHost | Self::ThreeHosts)
    }

    /// The chance that an attempt fails within seconds of starting, with a plain exit 1.
    pub fn chance_of_crash(self, host: usize, workload: usize, now: u64) -> f64 {
        match self {
            _ if now < ONSET => 0.0,
            Self::BlackHole | Self::ThreeHosts if host == 0 => 1.0,
            Self::FlakyHost if host == 0 => 0.5,
            Self::BrokenWorkload if workload == 0 && now < ONSET + 3600 => 1.0,
            Self::SharedOutage | Self::SilentOutage if now < ONSET + 600 => 1.0,
            _ => 0.0,
        }
    }

    /// What such a crash says.
    pub fn message_of_a_crash(self, step: usize) -> String {
        match self {
            Self::SharedOutage => format!("request {step} to db-{}.prod failed: connection refused", step % 3),
            _ => String::new(),
        }
    }

    /// The chance that an attempt fails by itself, at any point of its run.
    pub fn chance_of_error(self, workload: usize) -> f64 {
        match self {
            Self::ThreeHosts | Self::FullCluster => 0.2,
            Self::NoisyWorkloads if workload < 2 => 0.4,
            _ => 0.02,
        }
    }

    /// The mean life of a spot host, if this one is one.
    pub fn spot_life(self, host: usize) -> Option<f64> {
        (self == Self::SpotChurn && host.is_multiple_of(2)).then_some(600.0)
    }
}
