//! The regression kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "regression",
    build: |_| crate::refuse!("regression problems are not supported yet"),
    template: |_| crate::refuse!("regression problems are not supported yet"),
    own_keys: &[],
};
