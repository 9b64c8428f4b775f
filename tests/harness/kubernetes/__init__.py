"""The Helm chart, a real control plane, and the chart's pods under runc."""
