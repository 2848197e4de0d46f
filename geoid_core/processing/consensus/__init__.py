"""What makes views agree: consensus, guided sampling and fusion, and how agreement is measured."""
