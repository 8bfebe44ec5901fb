"""Inference of each end use's load shape from the dated bills, before Model V is fitted."""
