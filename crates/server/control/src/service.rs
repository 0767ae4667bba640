//! The calls of `lastwrite.v1.Control`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use lastwrite_base::CrashPoint;
use lastwrite_node::Node;
use lastwrite_proto::stop_at_response::State;
use lastwrite_proto::{self as proto, *};
use rustix::process::{Signal, getpid, kill_process};
use tokio::sync::Mutex;
use tonic::{Request, Response, Status};

use crate::faults::{DISK_FAULTS, Faults};
use crate::grpc::control_server;
use crate::machine::Shared;

/// A process that is about to die stands still for this long, so that its answer can leave.
const EXIT_DELAY: Duration = Duration::from_millis(20);
/// An fsync that has begun its delay sits it out, whatever is set meanwhile.
const MAX_FSYNC_DELAY: Duration = Duration::from_secs(60);

type Answer<T> = Result<Response<T>, Status>;

pub(crate) struct Service {
    shared: Arc<Shared>,
    /// A snapshot costs memory for as long as it lives, so there is one at a time.
    digesting: Arc<Mutex<()>>,
}

impl Service {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, digesting: Arc::default() }
    }

    fn faults(&self) -> Result<&Faults, Status> {
        self.shared.faults.as_ref().ok_or_else(|| {
            Status::permission_denied("faults are off: start the server with 'control-faults yes'")
        })
    }

    fn require_node(&self) -> Result<(), Status> {
        match self.shared.queries.has_node.load(Relaxed) {
            true => Ok(()),
            false => Err(Status::failed_precondition("a Sentinel has no data: call a node")),
        }
    }

    async fn ask<T: Send + 'static>(&self, query: fn(&Node) -> T) -> Option<T> {
        let is_held = self.faults().is_ok_and(|faults| !faults.gate.is_open());
        if is_held || self.require_node().is_err() {
            return None;
        }
        self.shared.queries.ask(query).await
    }
}

#[tonic::async_trait]
impl control_server::Control for Service {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Answer<GetStatusResponse> {
        Ok(Response::new(GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            process_id: std::process::id(),
            node: self.ask(Node::status).await.map(translate::status),
            faults: self.faults().ok().map(|faults| proto::Faults {
                disk: faults.disk_faults().into_iter().map(Into::into).collect(),
                fsync_delay: faults.fsync_delay().try_into().ok(),
                clock_offset: Some(translate::duration(faults.clock_offset_ms())),
                held_at: faults.gate.held_at().map_or("", CrashPoint::name).to_owned(),
            }),
        }))
    }

    async fn get_digest(&self, _: Request<GetDigestRequest>) -> Answer<GetDigestResponse> {
        self.require_node()?;
        let turn = self.digesting.clone().lock_owned().await;
        let answer = self.ask(|node| Some((node.snapshot()?, node.status()))).await;
        let (snapshot, status) = answer.flatten().ok_or_else(|| {
            Status::unavailable("the node is loading, running a script, stalled or held: try again")
        })?;
        // The thread keeps the turn, even if the caller gives up.
        let hashed = tokio::task::spawn_blocking(move || (snapshot.digest(), turn)).await;
        let (digest, _) = hashed.map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(GetDigestResponse {
            digest: digest.map(|byte| format!("{byte:02x}")).concat(),
            position: status.position.map(translate::position),
            keys: status.keys as u64,
        }))
    }

    type WatchEventsStream = BoxStream<'static, Result<WatchEventsResponse, Status>>;

    async fn watch_events(
        &self,
        _: Request<WatchEventsRequest>,
    ) -> Answer<Self::WatchEventsStream> {
        self.require_node()?;
        Ok(Response::new(self.shared.events.read().map(Ok).boxed()))
    }

    async fn impair_disk(&self, request: Request<ImpairDiskRequest>) -> Answer<ImpairDiskResponse> {
        let (faults, request) = (self.faults()?, request.into_inner());
        let Some((_, fault)) = DISK_FAULTS.into_iter().find(|it| it.0 == request.fault()) else {
            return Err(Status::invalid_argument(
                "set 'fault' to DISK_FAULT_STALL_FSYNC, DISK_FAULT_FAIL_FSYNC or DISK_FAULT_FULL",
            ));
        };
        let span = request.span.map(Duration::try_from).transpose();
        let span = span.map_err(|_| Status::invalid_argument("'span' must not be negative"))?;
        faults.impair(fault, span).map_err(failed)?;
        Ok(Response::new(ImpairDiskResponse {}))
    }

    async fn delay_fsync(&self, request: Request<DelayFsyncRequest>) -> Answer<DelayFsyncResponse> {
        let (faults, delay) = (self.faults()?, request.into_inner().delay.unwrap_or_default());
        let delay = Duration::try_from(delay).ok().filter(|&delay| delay <= MAX_FSYNC_DELAY);
        let delay = delay.ok_or_else(|| {
            Status::out_of_range("'delay' must be from 0 to 60 s: for longer, stall the fsyncs")
        })?;
        faults.delay_fsync(delay).map_err(failed)?;
        Ok(Response::new(DelayFsyncResponse {}))
    }

    async fn step_clock(&self, request: Request<StepClockRequest>) -> Answer<StepClockResponse> {
        let (faults, by) = (self.faults()?, request.into_inner().by);
        let by = by.ok_or_else(|| Status::invalid_argument("set 'by', for example to \"-30s\""))?;
        match faults.step_clock(translate::millis(by)).map_err(failed)? {
            true => Ok(Response::new(StepClockResponse {})),
            false => Err(Status::out_of_range("the clock must stay within the years 1970 to 9999")),
        }
    }

    type StopAtStream = BoxStream<'static, Result<StopAtResponse, Status>>;

    async fn stop_at(&self, request: Request<StopAtRequest>) -> Answer<Self::StopAtStream> {
        let faults = self.faults()?;
        self.require_node()?;
        let point = CrashPoint::from_name(&request.get_ref().crash_point).ok_or_else(|| {
            let names: Vec<_> = CrashPoint::ALL.iter().map(|point| point.name()).collect();
            Status::invalid_argument(format!("set 'crash_point' to one of {}", names.join(", ")))
        })?;
        let reached = stream::once(faults.gate.arm(point)).map(|_| State::Reached);
        let states = stream::iter([State::Armed]).chain(reached);
        Ok(Response::new(states.map(|state| Ok(StopAtResponse { state: state.into() })).boxed()))
    }

    async fn release(&self, _: Request<ReleaseRequest>) -> Answer<ReleaseResponse> {
        match self.faults()?.gate.release() {
            true => Ok(Response::new(ReleaseResponse {})),
            false => Err(Status::failed_precondition("the process is not held at a crash point")),
        }
    }

    async fn kill(&self, _: Request<KillRequest>) -> Answer<KillResponse> {
        self.faults()?.gate.close_permanently();
        die_after_answering();
        Ok(Response::new(KillResponse {}))
    }

    async fn cut_power(&self, request: Request<CutPowerRequest>) -> Answer<CutPowerResponse> {
        let cut = self.faults()?.cut_power(request.get_ref().tear_seed);
        die_after_answering();
        cut.map(|()| Response::new(CutPowerResponse {})).map_err(failed)
    }
}

fn die_after_answering() {
    tokio::spawn(async {
        tokio::time::sleep(EXIT_DELAY).await;
        kill_process(getpid(), Signal::KILL).expect("a process may signal itself");
    });
}

fn failed(error: io::Error) -> Status {
    Status::internal(format!("the real disk failed: {error}"))
}
