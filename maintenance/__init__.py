"""`update`: makes a better bundle from an old one and its field logs, without the first survey.

`logs` reads the inputs, and `update` runs these steps on them:

1. `hindsight` works out where each unlabelled scan was taken.
2. `ap_changes` decides which APs are retired, replaced or mapped anew; `apply_changes` does that.
3. `floors_and_wings` adds labelled ground and drops floors.
4. `comparison` tests whether the new bundle is worse than the old one.

The first update of a site that has no survey takes `unsurveyed` instead of steps 2 and 3.
"""
