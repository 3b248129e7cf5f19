//! A JSON-in, JSON-out gRPC client, and one step of a workflow seen through it.

use bytes::{Buf, BufMut};
use prost::Message;
use prost_reflect::DynamicMessage;
use retryd::internals::proto::{POOL, to_json};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::*;

#[derive(Clone)]
pub struct Client {
    channel: Channel,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub fn new(address: &str) -> Self {
        let endpoint = Channel::from_shared(format!("http://{address}")).unwrap().timeout(Duration::from_secs(60));
        Self { channel: block_on(async { endpoint.connect_lazy() }), headers: Vec::new() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        Self { channel: self.channel.clone(), headers: vec![(name, value.into())] }
    }

    pub fn try_call(&self, method: &str, request: Value) -> Result<Value, Status> {
        block_on(self.start(method, request))
    }

    pub async fn start(&self, method: &str, request: Value) -> Result<Value, Status> {
        let method = POOL
            .services()
            .flat_map(|service| service.methods().collect::<Vec<_>>())
            .find(|known| known.name() == method)
            .unwrap();
        let mut request =
            tonic::Request::new(DynamicMessage::deserialize(method.input(), request).unwrap().encode_to_vec());
        self.headers
            .iter()
            .for_each(|(name, value)| drop(request.metadata_mut().insert(*name, value.parse().unwrap())));
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let path = format!("/{}/{}", method.parent_service().full_name(), method.name()).parse().unwrap();
        Ok(to_json(method.output().name(), grpc.unary(request, path, Raw).await?.get_ref(), true).unwrap())
    }

    #[track_caller]
    pub fn call(&self, method: &str, request: Value) -> Value {
        self.try_call(method, request).unwrap()
    }

    /// The message of a call that must fail with this code.
    #[track_caller]
    pub fn refusal(&self, method: &str, request: Value, code: Code) -> String {
        let status = self.try_call(method, request).expect_err("the call was accepted");
        assert_eq!(status.code(), code, "{}", status.message());
        status.message().into()
    }

    pub fn is_serving(&self, service: &str) -> bool {
        let answer =
            block_on(HealthClient::new(self.channel.clone()).check(HealthCheckRequest { service: service.into() }));
        answer.is_ok_and(|answer| answer.get_ref().status == 1)
    }

    /// A step of a new workflow, in a cluster of its own.
    pub fn step(&self) -> Step {
        self.step_at(json!({"cluster": fresh()}))
    }

    pub fn step_at(&self, key: Value) -> Step {
        Step { client: self.clone(), key: with(json!({"workflow": fresh(), "node": "train"}), key), attempts: 0 }
    }
}

pub struct Step {
    pub client: Client,
    pub key: Value,
    attempts: u32,
}

impl Step {
    pub fn request(&self, request: Value) -> Value {
        with(request, self.key.clone())
    }

    #[track_caller]
    pub fn ask(&self, attempt: u32, request: Value) -> Value {
        self.client.call("ShouldRetry", self.request(with(request, json!({"attempt": attempt}))))
    }

    /// Reports the next attempt.
    #[track_caller]
    pub fn report(&mut self, request: Value) -> Value {
        self.attempts += 1;
        self.ask(self.attempts - 1, request)
    }

    /// Reports each in turn, and spells the verdicts by their first letters.
    #[track_caller]
    pub fn verdicts(&mut self, policy: &Value, reports: &[Value]) -> String {
        reports
            .iter()
            .map(|report| self.report(under(policy.clone(), report.clone()))["verdict"].text()[8..9].to_owned())
            .collect()
    }

    /// The patched pod, and the whole answer.
    #[track_caller]
    pub fn place(&self, pod: &Value, request: Value) -> (Value, Value) {
        let mut request = self.request(request);
        request["pod"] = pod.clone();
        let (answer, mut patched) = (self.client.call("ComputeRetryAffinity", request), pod.clone());
        json_patch::patch(
            &mut patched,
            &serde_json::from_str::<json_patch::Patch>(&answer["json_patch"].text()).unwrap(),
        )
        .unwrap();
        (patched, answer)
    }

    #[track_caller]
    pub fn history(&self) -> Value {
        self.client.call("GetHistory", self.request(json!({"page_size": 500})))["attempts"].take()
    }
}

/// Messages that are already encoded.
struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}
