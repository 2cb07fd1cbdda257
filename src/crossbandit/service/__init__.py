"""A `Bidder` behind HTTP. The life of a bid is the bidder's: this package translates, and remembers across crashes."""
