//! Every format of PLAN. They are our own, and are not those of the original implementation.

pub mod application;
pub mod code;
pub mod packet;

#[test]
fn the_laws_hold() {
    use mpl_runtime::laws::check;
    check::<packet::PlanPacket>();
    check::<packet::Report>();
    check::<packet::Rip>();
    check::<packet::Warrant>();
    check::<packet::Signed>();
    check::<packet::ReplayFloor>();
    check::<code::WireChunk>();
    check::<code::Data>();
    check::<code::WireCode>();
    check::<code::Op>();
    check::<application::Request>();
    check::<application::Reply>();
}
