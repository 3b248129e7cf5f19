//! FleetService's handlers.

use tonic::{Request, Response, Status};

use super::Api;
use super::memory::{INVENTORY_MEMORY, REQUEST_MEMORY};
use super::scope::{grant_of, open};
use crate::convert::requests::{self, Page};
use crate::convert::{self, objects, reports, responses};
use crate::domain::fleet::Enforcement;
use crate::domain::{Invalid, NodeKey};
use crate::proto::fleet_service_server::FleetService;
use crate::proto::*;

#[tonic::async_trait]
impl FleetService for Api {
    async fn put_inventory(
        &self,
        request: Request<PutInventoryRequest>,
    ) -> Result<Response<PutInventoryResponse>, Status> {
        let PutInventoryRequest { cluster, inventory } = open(request)?;
        let sent =
            inventory.ok_or_else(|| Invalid::new("inventory", "is absent", "send one, empty if the cluster is"))?;
        let read = |allowance: &_| Ok((objects::inventory(&sent, allowance)?, objects::usage(&sent, allowance)?));
        let ((inventory, usage), _place) = self.memory.parse_in_turn(INVENTORY_MEMORY, read).await?;
        // The message can be hundreds of megabytes.
        drop(sent);
        let contents = inventory.contents();
        let counts = PutInventoryResponse {
            hosts: contents.hosts.len() as i32,
            pools: contents.pools.len() as i32,
            volumes: contents.volumes.len() as i32,
        };
        self.service.put_inventory(&cluster, inventory, self.service.now()).await?;
        self.service.put_usage(&cluster, usage).await?;
        Ok(Response::new(counts))
    }

    async fn list_hosts(&self, request: Request<ListHostsRequest>) -> Result<Response<ListHostsResponse>, Status> {
        let request = open(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let mut hosts = self
            .service
            .hosts(&request.cluster, request.marked_only, &String::from_utf8_lossy(&page.after), page.limit())
            .await?;
        let next_page_token = page.finish(&mut hosts, |host| host.name.clone().into());
        Ok(Response::new(ListHostsResponse {
            hosts: hosts.into_iter().map(responses::host).collect(),
            quarantine_off: self.service.settings.enforcement == Enforcement::Off,
            next_page_token,
        }))
    }

    async fn quarantine_host(
        &self,
        request: Request<QuarantineHostRequest>,
    ) -> Result<Response<QuarantineHostResponse>, Status> {
        let actor = grant_of(&request)?.name.clone();
        let QuarantineHostRequest { cluster, host, reason, duration } = open(request)?;
        let term = convert::duration("duration", duration)?;
        if term.is_some_and(|term| term.is_zero()) {
            return Err(Invalid::new("duration", "is zero", "give a length, or leave it out for no end").into());
        }
        let status = self.service.quarantine(&cluster, &host, &actor, &reason, term).await?;
        tracing::info!(cluster, host, actor, "an operator quarantined a host");
        Ok(Response::new(QuarantineHostResponse { host: Some(responses::host(status)) }))
    }

    async fn release_host(
        &self,
        request: Request<ReleaseHostRequest>,
    ) -> Result<Response<ReleaseHostResponse>, Status> {
        let actor = grant_of(&request)?.name.clone();
        let ReleaseHostRequest { cluster, host } = open(request)?;
        let released = self.service.release(&cluster, &host).await?;
        if released {
            tracing::info!(cluster, host, actor, "an operator released a host");
        }
        Ok(Response::new(ReleaseHostResponse { released }))
    }

    async fn list_outages(
        &self,
        request: Request<ListOutagesRequest>,
    ) -> Result<Response<ListOutagesResponse>, Status> {
        let ListOutagesRequest { cluster, namespace } = open(request)?;
        let outages = self.service.outages(&cluster, &namespace).await?;
        Ok(Response::new(ListOutagesResponse { outages: outages.into_iter().map(responses::outage).collect() }))
    }

    async fn declare_outage(
        &self,
        request: Request<DeclareOutageRequest>,
    ) -> Result<Response<DeclareOutageResponse>, Status> {
        let actor = grant_of(&request)?.name.clone();
        let request = open(request)?;
        let cluster = request.cluster.clone();
        let outage = self.service.declare_outage(&cluster, requests::declaration(request, actor)?).await?;
        tracing::info!(cluster, outage = outage.name, actor = outage.actor, "an operator declared an outage");
        Ok(Response::new(DeclareOutageResponse { outage: Some(responses::outage(outage)) }))
    }

    async fn end_outage(&self, request: Request<EndOutageRequest>) -> Result<Response<EndOutageResponse>, Status> {
        let actor = grant_of(&request)?.name.clone();
        let EndOutageRequest { cluster, name } = open(request)?;
        let outage = self.service.end_outage(&cluster, &name, &actor).await?;
        tracing::info!(cluster, outage = name, actor, "an operator ended an outage");
        Ok(Response::new(EndOutageResponse { outage: Some(responses::outage(outage)) }))
    }

    async fn get_report(&self, request: Request<GetReportRequest>) -> Result<Response<GetReportResponse>, Status> {
        let (main, baseline) = requests::scopes(open(request)?, self.service.now())?;
        let report = async |scope| {
            let summary = self.service.summary(scope).await?;
            let messages = self.service.unrecognised_messages(&summary).await?;
            Ok::<_, Status>(reports::report(summary, messages))
        };
        let mut response = GetReportResponse { report: Some(report(main).await?), baseline: None };
        if let Some(baseline) = baseline {
            response.baseline = Some(report(baseline).await?);
        }
        Ok(Response::new(response))
    }

    async fn list_attempts(
        &self,
        request: Request<ListAttemptsRequest>,
    ) -> Result<Response<ListAttemptsResponse>, Status> {
        let request = open(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let filter = requests::attempt_filter(request, self.service.now())?;
        let found = self.service.list_attempts(&filter, page.position()?, page.size).await?;
        Ok(Response::new(ListAttemptsResponse {
            attempts: found.attempts.into_iter().map(responses::listed_attempt).collect(),
            next_page_token: Page::token_at(found.next),
        }))
    }

    async fn replay_policies(
        &self,
        request: Request<ReplayPoliciesRequest>,
    ) -> Result<Response<ReplayPoliciesResponse>, Status> {
        let request = open(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let read = |allowance: &_| requests::replay(request, self.service.now(), allowance);
        let ((catalog, scope), _place) = self.memory.parse_in_turn(REQUEST_MEMORY, read).await?;
        Ok(Response::new(responses::replay(self.service.replay(&catalog, scope, page.position()?, page.size).await?)))
    }

    async fn reset_budget(
        &self,
        request: Request<ResetBudgetRequest>,
    ) -> Result<Response<ResetBudgetResponse>, Status> {
        let actor = grant_of(&request)?.name.clone();
        let ResetBudgetRequest { cluster, namespace, workflow, node, reason } = open(request)?;
        let key = NodeKey { cluster, namespace, workflow, node };
        let last = self.service.reset_budgets(&key, &actor, &reason).await?;
        tracing::info!(
            namespace = key.namespace,
            workflow = key.workflow,
            node = key.node,
            actor,
            "an operator reset budgets"
        );
        Ok(Response::new(ResetBudgetResponse { attempt: Some(responses::attempt(&last)) }))
    }

    async fn get_access(&self, request: Request<GetAccessRequest>) -> Result<Response<GetAccessResponse>, Status> {
        let grant = grant_of(&request)?;
        let [clusters, namespaces] = grant.clusters_and_namespaces();
        Ok(Response::new(GetAccessResponse {
            name: grant.name.clone(),
            role: grant.role_name().into(),
            clusters,
            namespaces,
        }))
    }

    async fn list_workflows(
        &self,
        request: Request<ListWorkflowsRequest>,
    ) -> Result<Response<ListWorkflowsResponse>, Status> {
        let request = open(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let mut workflows = self
            .service
            .workflows(&request.cluster, &request.namespace, &request.search, &page.after, page.limit())
            .await?;
        let next_page_token = page.finish(&mut workflows, |workflow| workflow.id.clone());
        Ok(Response::new(ListWorkflowsResponse {
            workflows: workflows.into_iter().map(responses::workflow).collect(),
            next_page_token,
        }))
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Result<Response<ListNodesResponse>, Status> {
        let ListNodesRequest { cluster, namespace, workflow, page_size, page_token } = open(request)?;
        let page = Page::new(page_size, &page_token)?;
        let mut nodes = self
            .service
            .nodes(&NodeKey { cluster, namespace, workflow, node: String::new() }, &page.after, page.limit())
            .await?;
        let next_page_token = page.finish(&mut nodes, |node| node.id.clone());
        let nodes = nodes
            .into_iter()
            .map(|node| Node { node: node.node, attempts: node.attempts, failures: node.failures })
            .collect();
        Ok(Response::new(ListNodesResponse { nodes, next_page_token }))
    }

    async fn delete_workflow(
        &self,
        request: Request<DeleteWorkflowRequest>,
    ) -> Result<Response<DeleteWorkflowResponse>, Status> {
        let DeleteWorkflowRequest { cluster, namespace, workflow } = open(request)?;
        let deleted =
            self.service.delete_workflow(&NodeKey { cluster, namespace, workflow, node: String::new() }).await?;
        Ok(Response::new(DeleteWorkflowResponse { deleted }))
    }
}
