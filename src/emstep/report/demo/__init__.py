"""The page of `emstep demo`. Python works out every step; the page's script only draws them."""
