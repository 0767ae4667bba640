//! The gRPC server's socket and thread, and the way from a request to its service.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use lastwrite_config::Config;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::server::NamedService;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::access::Access;
use crate::grpc::control_server;
use crate::machine::Shared;
use crate::service::Service;

/// The listener waits this long after `accept` fails, usually for lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Route = (&'static str, BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>);

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    listener: TcpListener,
    access: Access,
}

impl Server {
    /// Returns `None` if the control plane is off.
    pub(crate) fn bind(config: &Config) -> io::Result<Option<Self>> {
        if config.control_port == 0 {
            return match config.control_faults {
                true => Err(io::Error::other("control-faults needs a control-port. Set one.")),
                false => Ok(None),
            };
        }
        let access = Access::new(config)?;
        let address = SocketAddr::new(config.control_bind, config.control_port);
        let listener = TcpListener::bind(address).map_err(|error| {
            let text = format!(
                "The control plane cannot listen on {address}: {error}. \
                 Choose another control-port or control-bind."
            );
            io::Error::new(error.kind(), text)
        })?;
        listener.set_nonblocking(true)?;
        Ok(Some(Self { address, listener, access }))
    }

    /// Serves until the process ends.
    pub(crate) fn spawn(self, shared: Arc<Shared>) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("control".to_owned());
        let serve = move || runtime.block_on(self.serve(shared)).expect("the control plane serves");
        thread.spawn(serve).map(drop)
    }

    async fn serve(self, shared: Arc<Shared>) -> io::Result<()> {
        let routes = routes(shared).await.map_err(io::Error::other)?;
        let (routes, access) = (Arc::new(routes), self.access);
        let router = tower::service_fn(move |request: Request<Body>| {
            let service = access.check(request.headers()).and_then(|()| {
                let wanted = request.uri().path().split('/').nth(1);
                let route = routes.iter().find(|(name, _)| Some(*name) == wanted);
                Ok(route.ok_or_else(|| Status::unimplemented("no such service"))?.1.clone())
            });
            async move {
                match service {
                    Ok(service) => service.oneshot(request).await,
                    Err(refusal) => Ok(refusal.into_http()),
                }
            }
        });
        let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(self.listener)?)
            .with_nodelay(Some(true))
            .then(async |accepted| {
                if accepted.is_err() {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
                accepted
            });
        let server = tonic::transport::Server::builder();
        server.serve_with_incoming(router, incoming).await.map_err(io::Error::other)
    }
}

/// The routes are listed by hand, since tonic's own router would bring in all of axum.
async fn routes(shared: Arc<Shared>) -> Result<[Route; 4], tonic_reflection::server::Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status(control_server::SERVICE_NAME, ServingStatus::Serving).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(lastwrite_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // Each version of reflection describes only itself, unless told of the other.
            .register_encoded_file_descriptor_set(tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(
                tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
            )
            .include_reflection_service(false)
    };
    Ok([
        route(control_server::ControlServer::new(Service::new(shared))),
        route(health),
        route(reflection().build_v1()?),
        route(reflection().build_v1alpha()?),
    ])
}

fn route<S>(service: S) -> Route
where
    S: tower::Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: NamedService + Clone + Send + Sync + 'static,
{
    (S::NAME, BoxCloneSyncService::new(service))
}
