//! The build without MPI, in which a link between ranks cannot exist.

use crate::{Result, refuse};

pub enum Runtime {}

pub enum Link {}

pub fn start() -> Result<(Runtime, Link)> {
    refuse!("this build has no MPI, so it cannot run on several ranks; rebuild with default features")
}

macro_rules! impossible {
    ($(fn $name:ident($($parameter:ty),*) -> $output:ty;)+) => {$(
        pub fn $name(&self $(, _: $parameter)*) -> $output {
            match *self {}
        }
    )+};
}

impl Link {
    impossible! {
        fn rank() -> usize;
        fn size() -> usize;
        fn send(usize, &[u8]) -> ();
        fn receive(usize, &mut [u8]) -> ();
        fn swap(usize, &[u8], usize, &mut [u8]) -> ();
        fn broadcast(usize, &mut [u8]) -> ();
        fn gather_all(&[u8], &mut [u8]) -> ();
        fn split(usize) -> Self;
        fn node() -> Self;
    }
}
