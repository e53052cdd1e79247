"""The demo pipeline and the studies. docs/pipeline.md describes the folders."""
