"""Compress text by a pretrained LLM (Delétang et al., 2023), corrected by an adaptive model."""
