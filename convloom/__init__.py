"""Compile a trained CNN into an FPGA accelerator."""
