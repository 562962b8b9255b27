//! The seismic kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "seismic",
    build: |_| crate::refuse!("seismic problems are not supported yet"),
    template: |_| crate::refuse!("seismic problems are not supported yet"),
    own_keys: &["solution.origin_m"],
};
