"""The two pure steps, measure and assess, and the rules that choose them."""
