//! `retryd why`: ExplainPlacement on files.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::Value;

use super::input;
use super::output::{Output, Passed, row};
use crate::convert::responses;
use crate::domain::kube::{Pod, View};
use crate::domain::lint::template_path;
use crate::domain::place::explain;
use crate::files::Booleans;

#[derive(clap::Args)]
pub(super) struct Why {
    /// A Pod, or a Job or Deployment whose template to place; - is standard input
    pod_file: PathBuf,
    /// Nodes, with any NodePools, DeviceClasses, volumes and claims; may be repeated
    #[arg(long, required = true, value_name = "FILE")]
    hosts: Vec<PathBuf>,
}

impl Why {
    pub(super) fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut problems = Vec::new();
        let objects = input::read::<Value>(&self.pod_file, Booleans::TrueAndFalse, &mut problems);
        input::complain(&problems)?;
        let pod = self.pod(&objects).with_context(|| input::shown(&self.pod_file))?;
        let explained = explain(&pod, &input::inventory(&self.hosts)?);
        if output.is_json() {
            return output.message("ExplainPlacementResponse", &responses::placement(explained)).map(|()| true);
        }
        for (title, fits) in
            [("HOST", &explained.hosts), ("POOL", &explained.pools)].into_iter().filter(|(_, fits)| !fits.is_empty())
        {
            let rows = fits.iter().map(|fit| row![fit.name, if fit.fits { "yes" } else { "no" }, fit.reason]);
            output.table([row![title, "FITS", "REASON"]].into_iter().chain(rows))?;
            output.line("")?;
        }
        let fitting = explained.hosts.iter().filter(|fit| fit.fits).count();
        output.line(&if fitting == 0 {
            explained.message
        } else {
            format!("{fitting} of {} hosts fit when empty.", explained.hosts.len())
        })?;
        explained.warnings.iter().try_for_each(|warning| output.line(warning))?;
        Ok(true)
    }

    fn pod(&self, objects: &[Value]) -> anyhow::Result<Pod> {
        let templates: Vec<_> = objects
            .iter()
            .filter_map(|object| Some((object, template_path(input::kind_of(object), object)?)))
            .collect();
        let [(object, path)] = templates[..] else { bail!("there are {} pods; give a file with one", templates.len()) };
        let mut pod = Pod::from_json(path.split_terminator('.').fold(object, |json, key| &json[key]))
            .map_err(|error| error.within(path))?;
        pod.validate_for_placement().map_err(|error| error.within(path))?;
        pod.metadata.namespace = object["metadata"]["namespace"].as_str().unwrap_or_default().into();
        // Of a pod that was already scheduled, the question is where else it could go.
        if !pod.status.phase.is_empty() {
            pod.spec.node_name.clear();
        }
        Ok(pod)
    }
}
