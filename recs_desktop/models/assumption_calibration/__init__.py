"""Model VI, which learns a simulator's assumptions from the bills. docs/model-vi.md defines its notation."""
