name: tokenizer-property
summary: Bring back a property that callers still read.
edits:
  - file: transformers/tokenization_utils_base.py
    in: PreTrainedTokenizerBase
    insert: |
      @property
      def all_special_tokens_extended(self):
          return self.all_special_tokens
    after: "def all_special_ids($$$_) -> $_:"
