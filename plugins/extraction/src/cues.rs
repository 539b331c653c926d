//! Turns of phrase that mark a sentence as a rule, a correction, a decision or open work.
//!
//! They only rank. In a language that is not listed, the user's messages are still quoted.
//! A leading `^` ties a cue to the start of its sentence.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::prose::is_unspaced;

static STANDING_RULE: List = List::new(
    "always|never|from now on|going forward|at all times|under no circumstances|whenever|every time|\
    ^rule|^important|^remember|keep in mind|house rule|standing rule|allergic|allergy|\
    immer|niemals|nie|ab jetzt|auf keinen fall|toujours|jamais|désormais|siempre|nunca|jamás|a partir de ahora|sempre|\
    altijd|nooit|zawsze|nigdy|asla|her zaman|всегда|никогда|впредь|завжди|ніколи|\
    总是|始终|永远|一律|绝不|绝对不|记住|从现在|以后都|务必|禁止|过敏|必ず|絶対|常に|今後|いつも|항상|절대|반드시|앞으로",
);

static RULE: List = List::new(
    "ask me before|ask me first|check with me|don't|dont|do not|must|mustn't|should not|shouldn't|make sure|avoid|prefer|only use|use only|^only|^no need|\
    ^keep|^stop|without touching|without changing|without modifying|not allowed|at most|no more than|call me|budget|deadline|\
    bitte nicht|bitte keine|darf nicht|dürfen nicht|muss|müssen|^nur|bitte nur|ne pas|ne touche|n'utilise|il faut|doit|uniquement|évite|\
    no uses|no toques|debe|deben|evita|solo|não use|não|deve|non usare|niet|нельзя|должен|должны|только|не используй|не трогай|\
    不要|不能|不得|必须|只用|只能|别用|别动|请勿|避免|预算|ないで|ないこと|だけ|予算|지 마|지 말|말고|해야|예산",
);

static NOT_A_RULE: List = List::new(
    "don't know|dont know|do not know|don't think|dont think|don't see|dont see|don't understand|\
    dont understand|don't get|don't have|don't remember|don't work|dont work|don't worry|never mind|must be something|\
    i never|i've never|i have never|it never|it always|as always|^i think|i think the|^i believe|^i guess|never happen",
);

static CORRECTION: List = List::new(
    "^correction|instead|no longer|scratch that|changed my mind|change of plan|i meant|on second thought|rather than|\
    forget what|forget the|make that|has changed|^korrektur|stattdessen|statt|doch nicht|doch lieber|plutôt|au lieu|\
    ^corrección|en lugar de|en vez de|em vez de|invece|вместо|поправка|передумал|передумала|\
    改成|改为|改用|更正|换成|ではなく|訂正|変更して|대신|아니라|정정|바꿔",
);

/// These open a correction, and as often a mere remark.
static AFTERTHOUGHT: List = List::new(
    "^actually|^wait|^sorry|^update|^no,|^oh,|make it|moved to|^eigentlich|^en fait|^finalement|^en realidad|^mejor|\
    na verdade|anzi|其实|不对|やっぱり",
);

static ADDITION: List =
    List::new("too|also|as well|in addition|auch|außerdem|aussi|también|também|anche|тоже|также|也|另外|또한");

/// A rule that guards against harm.
static BAN: List = List::new(
    "never|don't|do not|must not|allergic|allergy|nie|niemals|nicht|jamais|nunca|никогда|нельзя|不要|不能|绝不|禁止|过敏|ないで|절대",
);

static DECISION: List = List::new(
    "decided|decision|we'll use|we will use|i'll use|i will use|let's use|let's go with|go with|going with|\
    chose|settled on|agreed|i recommend|root cause|\
    entschieden|wir nehmen|ursache|décidé|on prend|on part sur|decidido|decidimos|vamos con|решили|решено|причина|\
    决定|采用|原因是|就选|決定|にします|にしましょう|결정|원인은|로 하겠",
);

/// While an agent works these are guesses. In its final reply they are findings.
static DIAGNOSIS: List = List::new(
    "the fix is|the solution is|the cause is|the problem is|the problem was|the issue is|the issue was|the bug is",
);

static OPEN_WORK: List = List::new(
    "^[ ]|todo|still need|still needs|still to|not yet|^remaining|remains to|^next step|^next steps|^next,|\
    haven't yet|follow-up|blocked on|waiting for|left to do|noch offen|noch nicht|reste à|pas encore|pendiente|falta|todavía no|\
    осталось|ещё не|还需要|尚未|待办|下一步|还没|未完了|次は|아직|남은",
);

static ASSENT: List = List::new(
    "^yes|^yeah|^yep|^ok|^okay|^sure|^go|^continue|^proceed|^do it|^please do|^thanks|^thank you|^great|^good|\
    ^nice|^cool|^perfect|^hi|^hello|^hey|^ja|^danke|^weiter|^hallo|^oui|^merci|^bonjour|^sí|^gracias|^hola|^да|^спасибо|^привет|\
    ^好|^继续|^谢谢|^你好|^はい|^ありがとう|^こんにちは|^네|^고마|^감사|^안녕",
);

static POLITE_ORDER: List = List::new("^can you|^could you|^would you|^please");

const ORDINALS: [&str; 4] = [
    "first|1st|erste|premi|primer|перв|第一|最初|첫",
    "second|2nd|zweite|deuxi|segund|втор|第二|二番|두번",
    "third|3rd|dritte|troisi|tercer|трет|第三|三番|세번",
    "fourth|4th|vierte|quatri|cuart|четв|第四|四番|네번",
];

const BINDING_HEADINGS: [&str; 7] = ["goal", "rule", "constraint", "preference", "intent", "user ask", "open request"];

const FILLER: &str = "the and for are but not you all can our out has have had was were with this that these those from they \
    them then than will would should could into about there their what when which who how why its it's use using please \
    also just now always never don dont actually instead rather wait sorry correction make let lets want need one any some \
    der die das und ist nicht bitte les des une est pas pour que los las con por una del";

/// Cues with `|` between them. They are looked up by their first byte, since every sentence meets them all.
struct List {
    cues: &'static str,
    by_first_byte: OnceLock<Vec<Vec<&'static str>>>,
}

impl List {
    const fn new(cues: &'static str) -> Self {
        Self { cues, by_first_byte: OnceLock::new() }
    }

    fn by_first_byte(&self) -> &[Vec<&'static str>] {
        self.by_first_byte.get_or_init(|| {
            let mut index = vec![Vec::new(); 256];
            self.cues
                .split('|')
                .for_each(|cue| index[usize::from(cue.trim_start_matches('^').as_bytes()[0])].push(cue));
            index
        })
    }
}

/// A sentence, ready to be searched for cues.
pub struct Cues(String);

impl Cues {
    pub fn of(sentence: &str) -> Self {
        Self(sentence.trim_start_matches(['*', '_', '"']).to_lowercase().replace('’', "'"))
    }

    fn has(&self, list: &List) -> bool {
        let (text, index) = (self.0.as_str(), list.by_first_byte());
        let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric() || is_unspaced(c));
        let stands_at = |at: usize, cue: &str| {
            let cue = cue.strip_prefix('^').filter(|_| at == 0).unwrap_or(cue);
            text[at..].strip_prefix(cue).is_some_and(|rest| {
                cue.ends_with(is_unspaced) || is_edge(text[..at].chars().next_back()) && is_edge(rest.chars().next())
            })
        };
        let mut in_word = false;
        text.bytes().enumerate().any(|(at, byte)| {
            let continues_word = std::mem::replace(&mut in_word, byte.is_ascii_alphabetic()) && in_word;
            !continues_word && index[usize::from(byte)].iter().any(|cue| stands_at(at, cue))
        })
    }

    pub fn is_question(&self) -> bool {
        self.0.ends_with(['?', '？']) && !self.has(&POLITE_ORDER)
    }

    /// How firmly the sentence binds later work. Zero if it does not.
    pub fn rule_weight(&self) -> f32 {
        match () {
            () if self.is_question() || self.has(&NOT_A_RULE) => 0.0,
            () if self.has(&STANDING_RULE) => 3.0,
            () if self.has(&RULE) => 1.0,
            () => 0.0,
        }
    }

    pub fn may_correct(&self) -> bool {
        !self.is_question() && !self.has(&ADDITION) && (self.surely_corrects() || self.has(&AFTERTHOUGHT))
    }

    pub fn surely_corrects(&self) -> bool {
        self.has(&CORRECTION)
    }

    pub fn is_ban(&self) -> bool {
        self.has(&BAN)
    }

    pub fn is_decision(&self) -> bool {
        !self.is_question() && self.has(&DECISION)
    }

    pub fn is_diagnosis(&self) -> bool {
        !self.is_question() && self.has(&DIAGNOSIS)
    }

    /// Whether a cue is among the first `words`, as in an order and seldom in a description.
    pub fn leads_with_order(&self, words: usize) -> bool {
        let opening = Self(self.0.split_inclusive(' ').take(words).collect());
        [&STANDING_RULE, &RULE, &CORRECTION, &AFTERTHOUGHT, &DECISION].iter().any(|cues| opening.has(cues))
    }

    pub fn is_open_work(&self) -> bool {
        self.has(&OPEN_WORK)
    }

    pub fn is_assent(&self) -> bool {
        self.has(&ASSENT)
    }
}

pub fn is_filler(word: &[char]) -> bool {
    static WORDS: OnceLock<FxHashSet<Vec<char>>> = OnceLock::new();
    WORDS.get_or_init(|| FILLER.split(' ').map(|word| word.chars().collect()).collect()).contains(word)
}

/// The place, from 1, that a word such as "second" names.
pub fn ordinal(word: &str) -> Option<usize> {
    let names = |name: &str| if name.is_ascii() && name.len() <= 3 { word == name } else { word.starts_with(name) };
    ORDINALS.iter().position(|place| place.split('|').any(names)).map(|position| position + 1)
}

/// Whether another summarizer put a goal, rules or a request under this heading.
pub fn is_binding(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    BINDING_HEADINGS.iter().any(|word| heading.contains(word))
}
