//! RetryService's handlers.

use prost::Message;
use tonic::{Request, Response, Status};

use super::Api;
use super::scope::{grant_of, open};
use super::upload::{ORDINARY_BYTES, too_large};
use crate::access::Reach;
use crate::convert::requests::{self, Page};
use crate::convert::{objects, responses};
use crate::domain::kube::Pod;
use crate::domain::{Invalid, NodeKey};
use crate::proto::retry_service_server::RetryService;
use crate::proto::*;

#[tonic::async_trait]
impl RetryService for Api {
    async fn should_retry(
        &self,
        request: Request<ShouldRetryRequest>,
    ) -> Result<Response<ShouldRetryResponse>, Status> {
        let request = open(request)?;
        if request.members.is_empty() && request.encoded_len() > ORDINARY_BYTES {
            return Err(too_large(request.encoded_len(), ORDINARY_BYTES));
        }
        let is_dry_run = request.dry_run;
        let policies = self.service.policies_in(&request.cluster);
        let read =
            |request, allowance: &_| requests::report(request, &policies, self.service.now(), allowance).map(Box::new);
        let (report, _place) = self.memory.parse(request, read).await?;
        // Only a cluster with incidents needs it afterwards.
        let key = self.service.incidents(&report.key.cluster).map(|_| report.key.clone());
        let decision =
            if is_dry_run { self.service.dry_run(report).await? } else { self.service.should_retry(report).await? };
        let release_time = key.and_then(|key| self.service.early_release(&key, &decision.attempt));
        Ok(Response::new(responses::verdict(decision, release_time)))
    }

    async fn compute_retry_affinity(
        &self,
        request: Request<ComputeRetryAffinityRequest>,
    ) -> Result<Response<ComputeRetryAffinityResponse>, Status> {
        let grant = grant_of(&request)?;
        let policies = self.service.policies_in(&request.get_ref().cluster);
        let read = |request, allowance: &_| requests::next_pod(request, &policies, allowance);
        let (next, _place) = self.memory.parse(open(request)?, read).await?;
        if let Some(namespace) = next.namespace_of_claims.as_ref().filter(|_| next.inventory.is_none()) {
            grant.check(&next.key.cluster, Reach::One(namespace))?;
        }
        Ok(Response::new(responses::affinity(next.template.as_ref(), self.service.place(&next).await?)))
    }

    async fn explain_placement(
        &self,
        request: Request<ExplainPlacementRequest>,
    ) -> Result<Response<ExplainPlacementResponse>, Status> {
        let grant = grant_of(&request)?;
        let read = |request: ExplainPlacementRequest, allowance: &_| {
            let pod: Pod = objects::one("pod", request.pod.as_ref(), allowance)?
                .ok_or_else(|| Invalid::new("pod", "is absent", "send the Pod to place"))?;
            let inventory = request.inventory.map(|sent| objects::inventory(&sent, allowance)).transpose()?;
            Ok((request.cluster, pod, inventory))
        };
        let ((cluster, pod, inventory), _place) = self.memory.parse(open(request)?, read).await?;
        if let Some(namespace) = pod.namespace_of_claims("").filter(|_| inventory.is_none()) {
            grant.check(&cluster, Reach::One(namespace))?;
        }
        Ok(Response::new(responses::placement(self.service.explain_placement(&cluster, &pod, inventory).await?)))
    }

    async fn get_history(&self, request: Request<GetHistoryRequest>) -> Result<Response<GetHistoryResponse>, Status> {
        let GetHistoryRequest { cluster, namespace, workflow, node, page_size, page_token } = open(request)?;
        let page = Page::new(page_size, &page_token)?;
        let start = if page.after.is_empty() {
            0
        } else {
            u32::from_be_bytes(page.after[..].try_into().map_err(|_| Page::bad_token())?)
        };
        let key = NodeKey { cluster, namespace, workflow, node };
        let mut attempts = self.service.attempts(&key, start, page.limit()).await?;
        let next_start = start.saturating_add(page.size as u32);
        let next_page_token = page.finish(&mut attempts, |_| next_start.to_be_bytes().into());
        Ok(Response::new(GetHistoryResponse {
            attempts: attempts.iter().map(responses::attempt).collect(),
            next_page_token,
        }))
    }
}
