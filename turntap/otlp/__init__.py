"""Turns as OpenTelemetry traces: a trace for each episode, and a span for each turn.

An episode has no known end while it is recorded, so no span stands for the whole of it. Its first turn is the root
span, and the later ones are that span's children. A span thus depends on its own turn alone, and is the same
whether it is sent live or exported. Only `exporter` needs the extra `otlp`.
"""
