"""Which visual concepts show buildings. The paper's own list of 120 is not in its text; this one is model-labelled."""

_NAMES = """
abbey, airport terminal, alcazar, amphitheater, apartment, apartment building, aqueduct, arcade, arch, architecture,
arena, balcony, bank building, barn, basilica, battlement, belfry, bell tower, bridge, building, building complex,
building structure, buildings, bungalow, campanile, capitol, castle, cathedral, chalet, chapel, chateau, church,
city hall, clock tower, cloister, coliseum, collapsed building, colonnade, column, condominium, convent, cottage,
courthouse, courtyard, cupola, damaged building, dome, dormitory, facade, factory, farmhouse, fire station,
flying buttress, fort, fortification, fortress, gable, gatehouse, hall, high rise, hospital, hotel, house, hut,
library, lighthouse, manor, mansion, mausoleum, minaret, monastery, monument, mosque, museum, obelisk, observatory,
office building, opera house, pagoda, palace, pavilion, portico, pyramid, railway station, roof, rotunda, row house,
ruins, school, shop, shrine, skyline, skyscraper, spire, stadium, steeple, storefront, stupa, synagogue, temple,
theater, tower, town hall, train station, triumphal arch, turret, university, vault, viaduct, villa, warehouse,
water tower, windmill
"""
BUILDING_CONCEPTS = frozenset(name.strip() for name in _NAMES.split(","))
