//! The denoise kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "denoise",
    build: |_| crate::refuse!("denoise problems are not supported yet"),
    template: |_| crate::refuse!("denoise problems are not supported yet"),
    own_keys: &[],
};
