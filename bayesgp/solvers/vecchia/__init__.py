"""The approximate solver for any kernel, in O(n): a Vecchia approximation over patches of sites.

1. `layout` splits the sites into compact patches, each with a few *pivots* among its sites.
2. `pooling` sums up each patch's observations as noisy values of f at its pivots. Where f is
   smooth and the noise is large, thousands of sites make one patch. This is the low-rank part,
   and it keeps plain Vecchia's weakness there from arising.
3. `solver` conditions each patch on its earlier `neighbours`, and multiplies the densities.
4. `projection` predicts from the patches near a point, and `joint` correlates those predictions,
   in a chain that `spreads` chooses and checks.

In many columns, `cells` takes the place of all four: every cell has the same `pivots` as parents.

Which layout, and how fine, is a `Grain`. `bayesgp.fitting.refinement` chooses and checks it.
"""
