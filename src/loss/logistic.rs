//! Logistic and multinomial losses.
