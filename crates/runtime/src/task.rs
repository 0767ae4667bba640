//! Background work, on its way to a thread or a simulated one.

use crate::machine::{Disk, Process};

pub struct Task<M: Disk>(std::marker::PhantomData<M::File>);

impl<M: Process> Task<M> {
    pub async fn run(self, _machine: &M) {}
}
