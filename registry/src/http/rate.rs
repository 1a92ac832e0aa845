//! The limit on how many requests one address may make in a second.

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;

use super::peer;

pub(super) async fn limit(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    // A load balancer that is refused would take the server out of use.
    let is_health_check = matches!(request.path(), "/healthz" | "/readyz");
    let rate =
        peer::depot(request.request()).access.request_rate.as_ref().filter(|_| !is_health_check);
    Ok(match rate.map_or(Ok(()), |rate| rate.spend(peer::address(request.request()))) {
        Ok(()) => next.call(request).await?.map_into_left_body(),
        Err(refusal) => request.error_response(refusal).map_into_right_body(),
    })
}
