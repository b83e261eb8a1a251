//! Why a parallel program does not scale.
