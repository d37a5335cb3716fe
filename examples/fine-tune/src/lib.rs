//! Trains LoRA adapters for a Llama-family model.
