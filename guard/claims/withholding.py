"""How a derived claim could be settled otherwise by a signed claim that nobody has brought."""

from guard.claims.spellings import Spellings
from guard.claims.vocabulary import Ground, as_text, spelled_alike
from guard.claims.walk import Reach
from guard.claims.world import World
from worldstate_providers.accents import folded


def awaits_contrary(world: World, root: Ground, reach: Reach, spellings: Spellings) -> bool:
    """Whether something that holds, at or under the root, would conflict with such a claim."""
    atoms = {root.atom, *(atom for each in reach.instances for atom in each.premises)}
    concluded = {(each.conclusion, each.rule.conclusion.positive) for each in reach.instances}
    for atom in sorted(atoms):
        if world.vocabulary.signed.isdisjoint(world.rules.beneath(atom[0])):
            continue
        ground, signs = (
            root if atom == root.atom else Ground(atom, atom[1]),
            world.support(atom).signs,
        )
        for positive, sign in ((True, "positive"), (False, "negative")):
            is_said = sign in signs or (atom, positive) in concluded
            may_be_opposed = (atom, not positive) in concluded or (
                reach.unaskable and world.rules.concluding(atom[0], not positive)
            )
            is_open = is_said and may_be_opposed and spellings.holds(ground, positive)
            if is_open and not spellings.holds(ground, not positive):  # Else it is a conflict now.
                return True
    return False


def borrows_denial(world: World, root: Ground, reach: Reach, spellings: Spellings) -> bool:
    """Whether the root may fail only for a denial that was signed of its text in another case."""
    vocabulary = world.vocabulary
    asked = [(folded(as_text(each)), each) for each in root.arguments]
    return any(
        key == folded(as_text(said)) and not spelled_alike(said, text)
        for atom in reach.routed
        if atom[0] in vocabulary.signed and atom[0] not in vocabulary.case_blind
        for _, claim in world.claims(atom)
        if claim.polarity == "-"
        for said in claim.arguments
        for key, text in asked
    ) and not spellings.holds(root, True)
