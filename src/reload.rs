//! Values that are read from files, and read again when those change. A bad file leaves the last good value in place.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::sync::lock;
use crate::telemetry::Metrics;

/// Contents are compared, not times or inotify events, which a ConfigMap's symlink swap defeats.
const PERIOD: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Live<T>(Mutex<Arc<T>>);

impl<T: Send + Sync + 'static> Live<T> {
    pub fn get(&self) -> Arc<T> {
        Arc::clone(&lock(&self.0))
    }

    #[cfg(test)]
    pub fn set(&self, value: T) {
        *lock(&self.0) = Arc::new(value);
    }

    /// Fails if the files are bad now. `what` names them in logs and metrics.
    pub fn follow(
        what: &'static str,
        paths: Vec<PathBuf>,
        metrics: &Metrics,
        parse: impl Fn(&[Vec<u8>]) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<Arc<Self>> {
        let mut applied = Some(read(&paths)?);
        let live = Arc::new(Self(Mutex::new(Arc::new(parse(applied.as_deref().unwrap_or_default())?))));
        let follower = Arc::downgrade(&live);
        let is_refused = metrics.file_refused(what);
        std::thread::Builder::new().name(format!("follow {what}")).spawn(move || {
            let mut previous = applied.clone();
            while let Some(live) = follower.upgrade() {
                std::thread::sleep(PERIOD);
                let contents = read(&paths);
                // Only what has stood still for a period: an editor's half-written file may well parse.
                let current = contents.as_ref().ok().cloned();
                let is_steady = current == previous;
                previous = current;
                if !is_steady || previous == applied {
                    continue;
                }
                applied.clone_from(&previous);
                let parsed = contents.and_then(|contents| parse(&contents));
                is_refused.set(parsed.is_err().into());
                match parsed {
                    Ok(value) => {
                        *lock(&live.0) = Arc::new(value);
                        tracing::info!(what, "reloaded");
                    }
                    Err(error) => tracing::error!(
                        what,
                        error = format!("{error:#}"),
                        "refused a changed file, and kept the last good one"
                    ),
                }
            }
        })?;
        Ok(live)
    }
}

fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Vec<u8>>> {
    paths.iter().map(|path| crate::files::read_small(path)).collect()
}
