//! The guide that needs no cluster. The others are followed in `cluster`.

use crate::support::guide::Guide;
use crate::support::*;

#[test]
#[ignore = "needs grpcurl: run scripts/test"]
fn the_own_engine_guide_saves_a_retry() {
    let server = Server::new(&[]);
    let mut guide = Guide::read("docs/api.md");
    guide.use_server(&server);
    guide.run_to_the_end();
}
