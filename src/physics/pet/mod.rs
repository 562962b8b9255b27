//! The pet kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "pet",
    build: |_| crate::refuse!("pet problems are not supported yet"),
    template: |_| crate::refuse!("pet problems are not supported yet"),
    own_keys: &[],
};
