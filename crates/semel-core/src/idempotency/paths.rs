//! Which paths need a key, and which ignore it.

use wildmatch::WildMatch;

/// Patterns in which `*` stands for any run of characters. `/payments/*` also covers `/payments`.
///
/// Each kind errs toward protection. Frameworks route `/Payments//1` and `/%70ayments/1` to the
/// same handler as `/payments/1`, so every such spelling needs a key, while only the exact spelling
/// is excluded.
#[derive(Clone, Debug, Default)]
pub struct PathRules {
    required: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
}

impl PathRules {
    /// Writes to matching paths must have a key.
    pub fn require(&mut self, pattern: &str) {
        // A leading `*` may stand for nothing, so it does not get the slash that starts a path.
        let normalized = normalize(pattern);
        self.required.extend(expand(if pattern.starts_with('*') { &normalized[1..] } else { &normalized }));
    }

    /// Writes to matching paths pass as if they had no key. This wins over [`require`](Self::require).
    pub fn exclude(&mut self, pattern: &str) {
        self.excluded.extend(expand(pattern));
    }

    /// Whether a write to `path` must have a key.
    pub fn requires_key(&self, path: &str) -> bool {
        if self.required.is_empty() {
            return false;
        }
        let path = normalize(path);
        self.required.iter().any(|pattern| pattern.matches(&path))
    }

    /// Whether keys are ignored on `path`.
    pub fn excludes(&self, path: &str) -> bool {
        self.excluded.iter().any(|pattern| pattern.matches(path)) && !decode(path).contains("/..")
    }
}

fn expand(pattern: &str) -> impl Iterator<Item = WildMatch> {
    [Some(pattern), pattern.strip_suffix("/*")].into_iter().flatten().map(WildMatch::new)
}

fn decode(path: &str) -> std::borrow::Cow<'_, str> {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy()
}

fn normalize(path: &str) -> String {
    let decoded = decode(path).to_lowercase();
    let mut segments = Vec::new();
    for segment in decoded.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    format!("/{}", segments.join("/"))
}
