//! What PET and SPECT share.
