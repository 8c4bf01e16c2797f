"""A short list, and a strategy to follow it."""

MODEL = """rulekit 3
input x: number
input channel: text
output status: {"good", "bad"} event "bad"
abstain if x > 1000
rules {
  if x > 10 then "bad" ["good": 4, "bad": 6]
  if x > 5 then "good" ["good": 90, "bad": 10]
  if x > 2 then "good" ["good": 95, "bad": 5]
  else "good" ["good": 99, "bad": 1]
}
"""
STEPS = """let risk = probability("bad")
# Agreed in May.
rules grade: text { if risk < 0.02 then "A"  if risk < 0.08 then "B"  else "C" }
rules decision: text {
  if status == "bad" then "decline"
  if grade == "C" then "refer"  else "accept"
}
rules limit: number {
  if decision == "decline" then missing
  if grade == "A" and channel == "web" then 5000
  else 1500
}
"""
STRATEGY = MODEL + STEPS
