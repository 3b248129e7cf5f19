//! The Argo guide, under the real controller.

use super::*;
use crate::cluster::guide::{follow, install};

#[test]
#[ignore = "needs Argo: run scripts/argo-scenario"]
fn the_argo_guide_saves_a_retry() {
    let (rig, server) = install();
    install_argo(&rig.lab);
    let _controller = start_controller(&rig.lab, WITH, json!({}));
    server.await_log("Argo's settings are read");
    follow("docs/argo.md", &rig.lab, &server, "default");
}
