"""Run many jobs: work trees and back ends."""
