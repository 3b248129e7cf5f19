//! Where the machine's time goes while a load runs.

/// Microseconds, summed over the cores.
#[derive(Clone, Copy)]
pub struct Usage {
    pub callers: f64,
    pub server: f64,
    /// All else that ran, which is Postgres and the disk's interrupts.
    pub rest: f64,
    pub idle: f64,
}

const MICROSECONDS_PER_TICK: f64 = 1e4;

impl Usage {
    /// So far. The callers are this process.
    pub fn read(server: u32) -> Self {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(|ticks| ticks.parse().unwrap()).collect();
        let [user, nice, system, idle, iowait, irq, softirq] = ticks[..] else { panic!("/proc/stat is short") };
        let callers = microseconds_of(std::process::id());
        let server = microseconds_of(server);
        let busy = (user + nice + system + irq + softirq) * MICROSECONDS_PER_TICK;
        Self { callers, server, rest: busy - callers - server, idle: (idle + iowait) * MICROSECONDS_PER_TICK }
    }

    /// For each call since `before`, in the order of the fields.
    pub fn per_call(self, before: Self, calls: usize) -> [f64; 4] {
        [self.callers - before.callers, self.server - before.server, self.rest - before.rest, self.idle - before.idle]
            .map(|spent| spent.max(0.0) / calls as f64)
    }
}

/// A process's user and system time so far.
pub fn microseconds_of(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * MICROSECONDS_PER_TICK).sum()
}
