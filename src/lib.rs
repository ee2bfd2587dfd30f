//! snapgate
