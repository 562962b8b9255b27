//! The spect kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "spect",
    build: |_| crate::refuse!("spect problems are not supported yet"),
    template: |_| crate::refuse!("spect problems are not supported yet"),
    own_keys: &[],
};
