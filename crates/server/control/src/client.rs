//! A client for one process's control plane.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_proto::stop_at_response::State;
use lastwrite_proto::*;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};

use crate::grpc::control_client::ControlClient;

/// A paused process accepts connections and never answers. Streams may stay silent for longer.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client {
    channel: Channel,
    token: Option<String>,
}

impl Client {
    pub async fn connect(address: SocketAddr, token: Option<&str>) -> Result<Self, Status> {
        let connect = async {
            let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
            endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect().await
        };
        let channel = connect.await.map_err(|error| {
            let causes = std::iter::successors(error.source(), |&cause| cause.source());
            let cause = causes.last().unwrap_or(&error);
            Status::unavailable(format!("cannot reach the control plane at {address}: {cause}"))
        })?;
        Ok(Self { channel, token: token.map(str::to_owned) })
    }

    pub async fn status(&self) -> Result<GetStatusResponse, Status> {
        Ok(self.stub().get_status(self.request(GetStatusRequest {})?).await?.into_inner())
    }

    pub async fn digest(&self) -> Result<GetDigestResponse, Status> {
        Ok(self.stub().get_digest(self.request(GetDigestRequest {})?).await?.into_inner())
    }

    /// Streams the events that follow the return of this call.
    pub async fn events(&self) -> Result<Streaming<WatchEventsResponse>, Status> {
        Ok(self.stub().watch_events(self.request(WatchEventsRequest {})?).await?.into_inner())
    }

    /// Without a `span` the fault lasts for ever. A span of zero lifts it.
    pub async fn impair_disk(
        &self,
        fault: DiskFault,
        span: Option<Duration>,
    ) -> Result<(), Status> {
        let span = span.and_then(|span| span.try_into().ok());
        let request = self.request(ImpairDiskRequest { fault: fault.into(), span })?;
        self.stub().impair_disk(request).await.map(drop)
    }

    /// Every fsync takes this much longer from now on.
    pub async fn delay_fsync(&self, delay: Duration) -> Result<(), Status> {
        let delay = delay.try_into().map_err(|_| Status::out_of_range("the delay is too long"))?;
        let request = self.request(DelayFsyncRequest { delay: Some(delay) })?;
        self.stub().delay_fsync(request).await.map(drop)
    }

    pub async fn step_clock(&self, by_ms: i64) -> Result<(), Status> {
        let request = self.request(StepClockRequest { by: Some(translate::duration(by_ms)) })?;
        self.stub().step_clock(request).await.map(drop)
    }

    /// Once this returns, the process will not pass `point`.
    pub async fn stop_at(&self, point: CrashPoint) -> Result<Armed, Status> {
        let request = self.request(StopAtRequest { crash_point: point.name().to_owned() })?;
        Ok(Armed(self.stub().stop_at(request).await?.into_inner()))
    }

    pub async fn release(&self) -> Result<(), Status> {
        self.stub().release(self.request(ReleaseRequest {})?).await.map(drop)
    }

    /// The process ends just after it has answered.
    pub async fn kill(&self) -> Result<(), Status> {
        self.stub().kill(self.request(KillRequest {})?).await.map(drop)
    }

    /// The process ends just after it has answered. For one that cannot, see [`crate::cut_power`].
    pub async fn power_cut(&self, tear_seed: Option<u64>) -> Result<(), Status> {
        self.stub().cut_power(self.request(CutPowerRequest { tear_seed })?).await.map(drop)
    }

    fn stub(&self) -> ControlClient<Channel> {
        ControlClient::new(self.channel.clone())
    }

    fn request<T>(&self, message: T) -> Result<Request<T>, Status> {
        let mut request = Request::new(message);
        if let Some(token) = &self.token {
            let header = format!("Bearer {token}").parse();
            let header = header.map_err(|_| Status::invalid_argument("the token is not ASCII"))?;
            request.metadata_mut().insert("authorization", header);
        }
        Ok(request)
    }
}

/// A crash point that will hold the process. Dropping this disarms it.
#[derive(Debug)]
pub struct Armed(Streaming<StopAtResponse>);

impl Armed {
    /// Waits until the process is held there. The future may be dropped, and the call made again.
    pub async fn reached(&mut self) -> Result<(), Status> {
        while let Some(response) = self.0.message().await? {
            if response.state() == State::Reached {
                return Ok(());
            }
        }
        Err(Status::unavailable("the process ended before it reached the crash point"))
    }
}
