-- An older weir does not read this, and so takes an operator for a moderator.
ALTER TABLE weir_moderators ADD COLUMN role TEXT NOT NULL DEFAULT 'moderator';
